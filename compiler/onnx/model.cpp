#include "compiler/onnx/model.hpp"

#include <algorithm>

#include "compiler/graph/placement.hpp"
#include "compiler/onnx/errors.hpp"
#include "compiler/onnx/input_types.hpp"
#include "compiler/onnx/scope.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/math.hpp"
#include "support/files.hpp"

namespace ipusim::compiler {
namespace {

/// Floats decide shapes only as short lists, such as Resize's scales. A model's real data must stay on the device.
bool can_be_fixed(const TensorType& type) {
  return !is_float(type.type) || (type.shape.size() <= 1 && type.elements() <= 2 * static_cast<int64_t>(max_rank));
}

Stream model_stream(Graph& graph, StreamInfo info, const ImportOptions& options) {
  // One item can cross the link while the tiles take another, with a third to spare for the link's latency.
  constexpr uint32_t prefetched_items = 3;
  info.batches = options.batches;
  if (options.batches > 1) info.depth = prefetched_items;
  return graph.stream(std::move(info));
}

/// Gives a result the type of float that the file has for it. One that is not declared has that of the inputs.
Tensor in_declared_precision(const onnx::GraphProto& source, const onnx::ValueInfoProto& output, Tensor result) {
  const auto code_of = [](const onnx::ValueInfoProto& value) { return value.type().tensor_type().elem_type(); };
  if (!is_float(result.dtype()) || size_of(result.dtype()) == 1) return result;
  if (code_of(output) != onnx::TensorProto::UNDEFINED) {
    const DataType declared = onnx_data_type(code_of(output));
    return is_float(declared) ? cast(result, declared) : result;
  }
  for (const onnx::ValueInfoProto& input : source.input()) {
    if (code_of(input) == onnx::TensorProto::FLOAT16 || code_of(input) == onnx::TensorProto::BFLOAT16)
      return cast(result, onnx_data_type(code_of(input)));
  }
  return cast(result, DataType::float32);
}

void store_output(Graph& graph, const onnx::ValueInfoProto& output, Tensor result, const ImportOptions& options) {
  const auto& extents = output.type().tensor_type().shape().dim();
  for (int axis = 1; graph.replicas() > 1 && axis < std::min<int>(extents.size(), result.rank()); ++axis) {
    if (extents[axis].dim_value() > 0 && extents[axis].dim_value() != result.shape()[axis]) {
      throw InputError("splitting axis 0 of the inputs changes its axis {} too, so this model cannot be replicated",
                       axis);
    }
  }
  const int declared = output.type().tensor_type().elem_type();
  const DataType type = declared == onnx::TensorProto::UNDEFINED ? result.dtype() : onnx_data_type(declared);
  const Directed route(graph, &Directives::io_tiles, options.io_tiles);
  graph.host_store(model_stream(graph, {output.name(), {type, result.shape()}, true}, options), result);
}

Tensor load_input(Graph& graph, const StreamInfo& input, const ImportOptions& options) {
  const Stream stream = model_stream(graph, input, options);
  if (input.fixed) return graph.constant(*input.fixed);
  const Directed route(graph, &Directives::io_tiles, options.io_tiles);
  return graph.host_load(stream);
}

void add_main(const ModelFile& file, TensorReader& reader, Graph& graph, const NamedShapes& shapes,
              const NamedTensors& fixed, const ImportOptions& options) {
  const onnx::GraphProto& source = file.proto().graph();
  const int64_t opset = standard_opset(file.proto().opset_import(), 0);
  const auto is_standard = [](const onnx::NodeProto& node) { return operator_name(node) == node.op_type(); };
  if (opset == 0 && std::any_of(source.node().begin(), source.node().end(), is_standard))
    throw InputError("it imports no version of the standard operators");
  Import import{file, reader, graph};
  Scope scope(import, opset);
  if (options.precision != Precision::as_stored) import.reduced.emplace(graph, options);
  const Directed partials(graph, &Directives::half_partials, options.half_partials || graph.directives().half_partials);
  const auto one_batch = [&] {
    for (const StreamInfo& input : input_streams(source, shapes, fixed, graph.replicas())) {
      graph.set_label(input.name);
      const Tensor value = load_input(graph, input, options);
      import.narrow_integers.note(value, nibbles_of(format_of(input.type.type).onnx_code));
      if (!input.fixed && can_be_fixed(input.type)) import.fixable_inputs[value.id()] = input.name;
      scope.define(input.name, import.reduced ? import.reduced->input(value) : value);
    }
    scope.add(source);
    for (const onnx::ValueInfoProto& output : source.output()) {
      at_place(fmt::format("output '{}'", output.name()), [&] {
        graph.set_label(output.name());
        const Tensor result = scope.value(output.name()).tensor();
        store_output(graph, output, import.reduced ? in_declared_precision(source, output, result) : result, options);
      });
    }
  };
  graph.program("main", [&] { options.batches > 1 ? pipeline(graph, options.batches, one_batch) : one_batch(); });
}

/// The part of `data` that the model needs when compiling, found by importing until nothing more is asked for.
NamedTensors needed_inputs(const ModelFile& file, TensorReader& reader, const NamedShapes& shapes,
                           const NamedTensors& data) {
  NamedTensors needed;
  const auto is_candidate = [&](const auto& input) {
    return can_be_fixed(input.second.type()) && !needed.contains(input.first);
  };
  while (std::ranges::any_of(data, is_candidate)) {
    try {
      Graph scratch;
      add_main(file, reader, scratch, shapes, needed, {});
      break;
    } catch (const InputNeeded& error) {
      const auto given = data.find(error.input());
      if (given == data.end()) throw;
      needed.insert(*given);
    } catch (const InputError&) {
      // The real import reports it, if it holds for one replica's share too.
      break;
    }
  }
  return needed;
}

std::shared_ptr<onnx::TensorProto> parse_tensor(const std::filesystem::path& path) {
  auto tensor = std::make_shared<onnx::TensorProto>();
  if (!tensor->ParseFromString(read_file(path, max_onnx_file_bytes)) || !tensor->has_data_type()) {
    throw InputError("{} is not an ONNX tensor, or is truncated", path.string());
  }
  return tensor;
}

std::vector<DeclaredValue> declarations_of(const google::protobuf::RepeatedPtrField<onnx::ValueInfoProto>& values) {
  std::vector<DeclaredValue> all;
  for (const onnx::ValueInfoProto& value : values) {
    const auto& type = value.type().tensor_type();
    DeclaredValue& declared = all.emplace_back(DeclaredValue{value.name(), type.elem_type()});
    for (const auto& extent : type.shape().dim()) {
      DeclaredValue::Extent& own = declared.shape.emplace_back();
      if (extent.has_dim_param()) own = extent.dim_param();
      if (extent.has_dim_value() && extent.dim_value() >= 0) own = extent.dim_value();
    }
  }
  return all;
}

}  // namespace

OnnxModel::OnnxModel(const std::filesystem::path& path) : OnnxModel(std::make_shared<ModelFile>(path), path) {}

OnnxModel::OnnxModel(const std::filesystem::path& path, const std::string& content)
    : OnnxModel(std::make_shared<ModelFile>(path, content), path) {}

OnnxModel::OnnxModel(std::shared_ptr<const ModelFile> file, std::filesystem::path path)
    : path_(std::move(path)), file_(std::move(file)) {
  at_place(path_.string(), [&] { check_inputs_and_outputs(file_->proto().graph()); });
}

std::vector<std::string> OnnxModel::input_names() const {
  std::vector<std::string> names;
  for (const auto* input : fed_inputs(file_->proto().graph())) names.push_back(input->name());
  return names;
}

std::vector<std::string> OnnxModel::optional_input_names() const {
  std::vector<std::string> names;
  for (const auto& [name, shape] : input_defaults(file_->proto().graph())) names.push_back(name);
  return names;
}

std::optional<DataType> OnnxModel::input_type(std::string_view name) const {
  for (const onnx::ValueInfoProto& input : file_->proto().graph().input()) {
    if (input.name() != name) continue;
    const auto* format =
        std::ranges::find(tensor_formats, input.type().tensor_type().elem_type(), &NumberFormat::onnx_code);
    if (format != tensor_formats.end()) return (*format)->type;
  }
  return std::nullopt;
}

std::vector<DeclaredValue> OnnxModel::declared_inputs() const {
  return declarations_of(file_->proto().graph().input());
}

std::vector<DeclaredValue> OnnxModel::declared_outputs() const {
  return declarations_of(file_->proto().graph().output());
}

std::vector<std::string> OnnxModel::warnings() const {
  std::vector<std::string> warnings;
  for (const int64_t opset : file_->standard_opsets()) {
    if (opset >= ModelFile::oldest_opset && opset <= ModelFile::newest_opset) continue;
    warnings.push_back(
        fmt::format("{} uses opset {}, and ipusim knows opsets {} to {}; an operator that is defined "
                    "differently there may give a wrong result",
                    path_.string(), opset, ModelFile::oldest_opset, ModelFile::newest_opset));
  }
  return warnings;
}

void OnnxModel::import_into(Graph& graph, const NamedShapes& shapes, const NamedTensors& data) const {
  import_into(graph, shapes, data, {});
}

void OnnxModel::import_into(Graph& graph, const NamedShapes& shapes, const NamedTensors& data,
                            const ImportOptions& options) const {
  if (options.batches == 0) throw InputError("a run needs at least one batch");
  NamedShapes all_shapes = shapes;
  for (const auto& [name, tensor] : data) all_shapes.emplace(name, tensor.shape());
  TensorReader reader = TensorReader::for_file(file_, path_);
  if (options.absent_weights) reader.allow_absent_data();
  at_place(path_.string(), [&] {
    add_main(*file_, reader, graph, all_shapes, needed_inputs(*file_, reader, all_shapes, data), options);
  });
}

HostTensor load_onnx_tensor(const std::filesystem::path& path) {
  const auto tensor = parse_tensor(path);
  return at_place(path.string(), [&] { return TensorReader::for_file(tensor, path).read(*tensor); });
}

std::string onnx_tensor_name(const std::filesystem::path& path) { return parse_tensor(path)->name(); }

}  // namespace ipusim::compiler
