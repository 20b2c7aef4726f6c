#include "tools/cli/model_source.hpp"

#include <boost/algorithm/string.hpp>

#include "compiler/onnx/calibration.hpp"
#include "runtime/tensor/npy_file.hpp"
#include "support/named.hpp"
#include "support/parse_number.hpp"
#include "support/suggestion.hpp"
#include "tools/bench/random_inputs.hpp"
#include "tools/cli/progress.hpp"

namespace ipusim::cli {
namespace {

void turn_off(compiler::Optimisations& optimisations, std::string_view name) {
  using compiler::Optimisations;
  struct Switch {
    std::string name;
    bool Optimisations::*flag;
  };
  const std::vector<Switch> switches = {
      {"outline_calls", &Optimisations::outline_calls},         {"simplify", &Optimisations::simplify},
      {"fold_constants", &Optimisations::fold_constants},       {"pipeline_loops", &Optimisations::pipeline_loops},
      {"overlap_transfers", &Optimisations::overlap_transfers}, {"fuse_elementwise", &Optimisations::fuse_elementwise},
      {"merge_exchanges", &Optimisations::merge_exchanges},     {"share_layers", &Optimisations::share_layers}};
  optimisations.*switches[index_named(switches, name, "optimisation")].flag = false;
}

bool has_products_of(const compiler::Module& module, DataType type) {
  return std::ranges::any_of(module.nodes, [type](const compiler::Node& node) {
    return node.as<compiler::Contraction>() != nullptr && node.type.type == type;
  });
}

/// Warns of options that ask for arithmetic which the imported model does not have.
void warn_of_formats(const ModelOptions& options, const compiler::Module& module) {
  using compiler::Precision;
  const bool has_half_sums = options.precision == Precision::f16 || options.precision == Precision::fp8 ||
                             has_products_of(module, DataType::float16);
  if (options.half_partials.value_or(false) && !has_half_sums) {
    fmt::print(
        stderr,
        "warning: --partials f16 changes nothing, since no product is float16; --precision f16 converts the model\n");
  }
  const auto is_narrow = [](const compiler::Node& node) {
    return node.type.type == DataType::float16 || node.type.type == DataType::bfloat16;
  };
  if (options.precision == Precision::as_stored && std::ranges::any_of(module.nodes, is_narrow))
    fmt::print(stderr, "warning: --precision f32 converts nothing, so the model's 16-bit floats stay as they are\n");
}

namespace fs = std::filesystem;

/// Splits NAME=VALUE. Either side may hold a '=', so the model's names decide where.
std::pair<std::string, std::string> split_named(const std::string& text, const std::vector<std::string>& names,
                                                std::string_view form) {
  for (const std::string& name : names) {
    if (text.starts_with(name + "=")) return {name, text.substr(name.size() + 1)};
  }
  if (text.find('=') == std::string::npos) throw InputError("'{}' is not of the form {}", text, form);
  const std::string name = text.substr(0, text.find('='));
  throw InputError("there is no input named '{}'; {}", name, suggestion(name, names));
}

Shape parse_shape(const std::string& text) {
  std::vector<std::string> extents;
  if (text != "scalar") boost::split(extents, text, boost::is_any_of("xX,"));
  Shape shape;
  for (const std::string& extent : extents) {
    if (!parse_number(boost::trim_copy(extent), shape.emplace_back()))
      throw InputError("'{}' is not a shape such as 1x128", text);
  }
  return shape;
}

HostTensor load_tensor(const fs::path& path, std::optional<DataType> expected) {
  return boost::iequals(path.extension().string(), ".pb") ? compiler::load_onnx_tensor(path) : load_npy(path, expected);
}

/// The folder's files PREFIX_N.pb, by N.
std::map<size_t, fs::path> numbered_files(const std::string& folder, const std::string& prefix) {
  std::map<size_t, fs::path> files;
  if (folder.empty()) return files;
  std::error_code error;
  for (const fs::path& path : fs::directory_iterator(folder, error)) {
    const std::string stem = path.stem();
    size_t number = 0;
    if (path.extension() == ".pb" && stem.starts_with(prefix) && parse_number(stem.substr(prefix.size()), number)) {
      files[number] = path;
    }
  }
  if (error) throw InputError("cannot read the folder {}: {}", folder, error.message());
  return files;
}

}  // namespace

ModelSource::ModelSource(const ModelOptions& options) : options_(options) {
  if (fs::path(options.path).extension() != ".ipux" && !looks_like_executable(options.path)) {
    model_.emplace(options.path);
    for (const std::string& warning : model_->warnings()) fmt::print(stderr, "warning: {}\n", warning);
    read_inputs(model_->input_names(), model_->optional_input_names());
    return;
  }
  compiled_ = std::make_shared<Executable>(load_executable(options.path));
  if (options.replicas.value_or(compiled_->replicas) != compiled_->replicas || !options.shapes.empty()) {
    throw InputError("{} is compiled already, with its shapes and for {} replicas", options.path, compiled_->replicas);
  }
  if (options.pipeline || options.remote_weights || options.stochastic_rounding || options.float_traps) {
    throw InputError(
        "{} is compiled already; --pipeline, --weights, --stochastic-rounding and --float-traps apply to compiling",
        options.path);
  }
  if (!options.planned_settings.empty())
    throw InputError("{} is compiled already; --plan-for applies to compiling", options.path);
  if (options.tensor_parallel)
    throw InputError("{} is compiled already; --tensor-parallel applies to compiling", options.path);
  if (options.precision || options.half_partials.has_value() || options.io_tiles || !options.without.empty()) {
    throw InputError("{} is compiled already; --precision, --partials, --io-tiles and --without apply to compiling",
                     options.path);
  }
  if (const uint32_t batches = model_batches(*compiled_); options.batches.value_or(batches) != batches) {
    throw InputError("the loop over batches is part of the program, and {} was compiled with --batches {}",
                     options.path, batches);
  }
  std::vector<std::string> names;
  for (const StreamInfo& input : model_inputs(*compiled_)) names.push_back(input.name);
  for (const StoredTensor& weight : compiled_->tensors) {
    const auto gives_it = [&](const std::string& text) { return text.starts_with(weight.name + "="); };
    if (std::ranges::count(names, weight.name) == 0 && std::ranges::any_of(options.inputs, gives_it)) {
      throw InputError("'{}' is a weight of {}; to make it an input, give it a value or a shape when compiling",
                       weight.name, options.path);
    }
  }
  read_inputs(names, {});
}

std::optional<DataType> ModelSource::input_type(const std::string& name) const {
  if (model_) return model_->input_type(name);
  const std::vector<StreamInfo> streams = model_inputs(*compiled_);
  const auto stream = std::ranges::find(streams, name, &StreamInfo::name);
  return stream != streams.end() ? std::optional(stream->type.type) : std::nullopt;
}

void ModelSource::read_inputs(const std::vector<std::string>& required, const std::vector<std::string>& optional) {
  std::vector<std::string> names = required;
  names.insert(names.end(), optional.begin(), optional.end());
  for (const std::string& text : options_.inputs) {
    const auto [name, path] = split_named(text, names, "NAME=FILE");
    if (!inputs_.emplace(name, load_tensor(path, input_type(name))).second)
      throw InputError("input '{}' is given twice", name);
  }
  const auto from_folder = numbered_files(options_.data_folder, "input_");
  if (!options_.data_folder.empty() && from_folder.empty() && expected_outputs().empty()) {
    throw InputError("the folder {} has no input_N.pb or output_N.pb", options_.data_folder);
  }
  size_t overrides = 0;
  for (const auto& [number, path] : from_folder) {
    // The numbers leave out inputs that have initializers, so a file for one of those is known by its tensor's name.
    const auto overridden =
        optional.empty() ? optional.end() : std::ranges::find(optional, compiler::onnx_tensor_name(path));
    if (overridden != optional.end()) {
      inputs_.emplace(*overridden, compiler::load_onnx_tensor(path));
      ++overrides;
      continue;
    }
    if (number - overrides >= required.size())
      throw InputError("{} has input_{}.pb, but the model takes {} inputs", options_.data_folder, number,
                       required.size());
    inputs_.emplace(required[number - overrides], compiler::load_onnx_tensor(path));
  }
  for (const auto& [name, tensor] : inputs_) shapes_[name] = tensor.shape();
  for (const std::string& text : options_.shapes) {
    const auto [name, extents] = split_named(text, names, "NAME=1x128");
    const Shape shape = parse_shape(extents);
    const Shape& settled = shapes_.emplace(name, shape).first->second;
    if (settled != shape)
      throw InputError("input '{}' is given both the shapes {} and {}", name, to_string(settled), to_string(shape));
  }
}

std::map<size_t, HostTensor> ModelSource::expected_outputs() const {
  std::map<size_t, HostTensor> tensors;
  for (const auto& [number, path] : numbered_files(options_.data_folder, "output_"))
    tensors[number] = compiler::load_onnx_tensor(path);
  return tensors;
}

std::shared_ptr<const Executable> ModelSource::executable(const Target& target,
                                                          compiler::CompileOptions options) const {
  if (!model_) return compiled_;
  using compiler::Precision;
  const Precision precision = options_.precision.value_or(Precision::as_stored);
  compiler::Graph graph(options_.replicas.value_or(1));
  model_->import_into(graph, shapes_, inputs_,
                      {.precision = precision,
                       .half_partials = options_.half_partials.value_or(false),
                       .batches = options_.batches.value_or(1),
                       .io_tiles = options_.io_tiles.value_or(0) > 0,
                       .ranges = precision == Precision::fp8 ? calibrated_ranges(target) : compiler::OperandRanges(),
                       .absent_weights = options_.timing_only});
  warn_of_formats(options_, graph.module());
  options.io_tiles = options_.io_tiles.value_or(0);
  return compiled(graph, target, std::move(options));
}

compiler::OperandRanges ModelSource::calibrated_ranges(const Target& target) const {
  for (const std::string& name : model_->input_names()) {
    if (inputs_.contains(name) || options_.random_inputs) continue;
    throw InputError(
        "--precision fp8 takes its scales from a run of the model, but input '{}' has no value; give it with --input "
        "or --data, or use --random-inputs",
        name);
  }
  compiler::Graph graph(options_.replicas.value_or(1));
  model_->import_into(graph, shapes_, inputs_,
                      {.precision = compiler::Precision::fp8,
                       .half_partials = options_.half_partials.value_or(false),
                       .calibrating = true});
  const auto executable = compiled(graph, target, {});
  executable->check_runs_on(target.machine_with(executable->total_chips()));
  NamedTensors inputs = inputs_;
  if (options_.random_inputs) bench::add_random_inputs(*executable, inputs);
  narrow_inputs(*executable, inputs);
  Progress progress;
  progress.show("calibrating");
  ModelSession session(executable, target.device(executable->total_chips()));
  return compiler::measured_ranges(session, inputs);
}

std::shared_ptr<const Executable> ModelSource::compiled(const compiler::Graph& graph, const Target& target,
                                                        compiler::CompileOptions options) const {
  Progress progress;
  options.threads = target.threads();
  for (const std::string& name : options_.without) turn_off(options.optimisations, name);
  options.shard_over = options_.pipeline;
  options.tensor_parallel = options_.tensor_parallel.value_or(1);
  options.remote_weights = options_.remote_weights;
  options.stochastic_rounding = options_.stochastic_rounding;
  options.float_traps = options_.float_traps ? isa::all_float_exceptions : 0;
  options.cache = options_.cache;
  options.log = [&](const std::string& text) {
    progress.clear();
    fmt::print(stderr, "{}\n", text);
  };
  options.progress = [&](double done) { progress.show("compiling: {:.0f}%", 100 * done); };
  const Machine planned = planned_machine(target.machine(), options_.planned_settings);
  return std::make_shared<Executable>(compiler::compile(graph, planned, options));
}

}  // namespace ipusim::cli
