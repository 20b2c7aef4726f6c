#include "compiler/onnx/model.hpp"

#include <algorithm>

#include "compiler/onnx/errors.hpp"
#include "compiler/onnx/input_types.hpp"
#include "compiler/onnx/scope.hpp"
#include "support/files.hpp"

namespace ipusim::compiler {
namespace {

/// Floats decide shapes only as short lists, such as Resize's scales. A model's real data must stay on the device.
bool can_be_fixed(const TensorType& type) {
  return !is_float(type.type) || (type.shape.size() <= 1 && type.elements() <= 2 * static_cast<int64_t>(max_rank));
}

void store_output(Graph& graph, const onnx::ValueInfoProto& output, Tensor result) {
  graph.set_label(output.name());
  const auto& extents = output.type().tensor_type().shape().dim();
  for (int axis = 1; graph.replicas() > 1 && axis < std::min<int>(extents.size(), result.rank()); ++axis) {
    if (extents[axis].dim_value() > 0 && extents[axis].dim_value() != result.shape()[axis]) {
      throw InputError("splitting axis 0 of the inputs changes its axis {} too, so this model cannot be replicated",
                       axis);
    }
  }
  const int declared = output.type().tensor_type().elem_type();
  const DataType type = declared == onnx::TensorProto::UNDEFINED ? result.dtype() : onnx_data_type(declared);
  graph.host_store(graph.stream({output.name(), {type, result.shape()}, true}), result);
}

void add_main(const ModelFile& file, TensorReader& reader, Graph& graph, const NamedShapes& shapes,
              const NamedTensors& fixed) {
  const onnx::GraphProto& source = file.proto().graph();
  const int64_t opset = standard_opset(file.proto().opset_import(), 0);
  const auto is_standard = [](const onnx::NodeProto& node) { return operator_name(node) == node.op_type(); };
  if (opset == 0 && std::any_of(source.node().begin(), source.node().end(), is_standard))
    throw InputError("it imports no version of the standard operators");
  Import import{file, reader, graph};
  Scope scope(import, opset);
  graph.program("main", [&] {
    for (const StreamInfo& input : input_streams(source, shapes, fixed, graph.replicas())) {
      graph.set_label(input.name);
      const Stream stream = graph.stream(input);
      const Tensor value = input.fixed ? graph.constant(*input.fixed) : graph.host_load(stream);
      if (!input.fixed && can_be_fixed(input.type)) import.fixable_inputs[value.id()] = input.name;
      scope.define(input.name, value);
    }
    scope.add(source);
    for (const onnx::ValueInfoProto& output : source.output()) {
      at_place(fmt::format("output '{}'", output.name()),
               [&] { store_output(graph, output, scope.value(output.name()).tensor()); });
    }
  });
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
      add_main(file, reader, scratch, shapes, needed);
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

}  // namespace

OnnxModel::OnnxModel(const std::filesystem::path& path) : path_(path), file_(std::make_shared<ModelFile>(path)) {
  at_place(path.string(), [&] { check_inputs_and_outputs(file_->proto().graph()); });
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
  NamedShapes all_shapes = shapes;
  for (const auto& [name, tensor] : data) all_shapes.emplace(name, tensor.shape());
  TensorReader reader = TensorReader::for_file(file_, path_);
  at_place(path_.string(),
           [&] { add_main(*file_, reader, graph, all_shapes, needed_inputs(*file_, reader, all_shapes, data)); });
}

HostTensor load_onnx_tensor(const std::filesystem::path& path) {
  const auto tensor = parse_tensor(path);
  return at_place(path.string(), [&] { return TensorReader::for_file(tensor, path).read(*tensor); });
}

std::string onnx_tensor_name(const std::filesystem::path& path) { return parse_tensor(path)->name(); }

}  // namespace ipusim::compiler
