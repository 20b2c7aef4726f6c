#include "compiler/onnx/input_types.hpp"

#include <fmt/ranges.h>
#include <onnx/onnx_pb.h>

#include <set>

#include "compiler/onnx/tensor_reader.hpp"
#include "support/named.hpp"

namespace ipusim::compiler {
namespace {

using Extents = std::map<std::string, int64_t>;

/// Some exporters write -1 for an open extent.
bool is_fixed(const onnx::TensorShapeProto::Dimension& extent) {
  return extent.has_dim_value() && extent.dim_value() >= 0;
}

std::string declared_shape(const onnx::TypeProto::Tensor& type) {
  std::vector<std::string> extents;
  for (const auto& extent : type.shape().dim()) {
    extents.push_back(is_fixed(extent) ? std::to_string(extent.dim_value())
                                       : fmt::format("<{}>", extent.has_dim_param() ? extent.dim_param() : "?"));
  }
  if (!extents.empty()) return fmt::format("{}", fmt::join(extents, "x"));
  return type.has_shape() ? "scalar" : "<any>";
}

/// Checks a shape given for all replicas, learns named extents from it, and returns one replica's.
Shape share_of(const onnx::ValueInfoProto& input, const Shape& given, int64_t replicas, Extents& named) {
  check_shape(given);
  Shape shape = given;
  if (replicas > 1 && !shape.empty()) {
    if (shape[0] % replicas != 0) {
      throw InputError("input '{}' has the shape {}, whose axis 0 does not divide between {} replicas", input.name(),
                       to_string(given), replicas);
    }
    shape[0] /= replicas;
  }
  const auto& type = input.type().tensor_type();
  bool fits = !type.has_shape() || type.shape().dim_size() == std::ssize(shape);
  for (int axis = 0; fits && axis < type.shape().dim_size(); ++axis) {
    const auto& extent = type.shape().dim(axis);
    fits = !is_fixed(extent) || extent.dim_value() == shape[axis] || extent.dim_value() == given[axis];
    if (extent.has_dim_param()) named.emplace(extent.dim_param(), shape[axis]);
  }
  if (!fits)
    throw InputError("input '{}' has the shape {}, but must have {}", input.name(), to_string(given),
                     declared_shape(type));
  return shape;
}

Shape own_shape(const onnx::ValueInfoProto& input, const Extents& named) {
  const auto& type = input.type().tensor_type();
  Shape shape;
  for (const auto& extent : type.shape().dim()) {
    const auto known = named.find(extent.dim_param());
    if (is_fixed(extent) || known != named.end())
      shape.push_back(is_fixed(extent) ? extent.dim_value() : known->second);
  }
  if (!type.has_shape() || std::ssize(shape) != type.shape().dim_size()) {
    throw InputError("input '{}' has the open shape {}; give it data or a shape", input.name(), declared_shape(type));
  }
  return shape;
}

}  // namespace

NamedShapes input_defaults(const onnx::GraphProto& graph) {
  std::set<std::string_view> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) inputs.insert(input.name());
  NamedShapes defaults;
  for (const onnx::TensorProto& tensor : graph.initializer()) {
    if (inputs.contains(tensor.name())) defaults[tensor.name()] = Shape(tensor.dims().begin(), tensor.dims().end());
  }
  return defaults;
}

std::vector<const onnx::ValueInfoProto*> fed_inputs(const onnx::GraphProto& graph, const NamedShapes& given) {
  const NamedShapes defaults = input_defaults(graph);
  std::vector<const onnx::ValueInfoProto*> inputs;
  for (const onnx::ValueInfoProto& input : graph.input()) {
    if (!defaults.contains(input.name()) || given.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

void check_inputs_and_outputs(const onnx::GraphProto& graph) {
  const auto check = [](std::string_view role, const onnx::ValueInfoProto& value) {
    const onnx::TypeProto& type = value.type();
    if (type.has_tensor_type() || type.value_case() == onnx::TypeProto::VALUE_NOT_SET) return;
    const auto& kind = onnx::TypeProto::descriptor()->FindFieldByNumber(type.value_case())->name();
    throw InputError("{} '{}' has a {}, but only tensors are supported there", role, value.name(), kind);
  };
  for (const auto* input : fed_inputs(graph)) check("input", *input);
  for (const auto& output : graph.output()) check("output", output);
}

std::vector<StreamInfo> input_streams(const onnx::GraphProto& graph, const NamedShapes& shapes,
                                      const NamedTensors& fixed, uint32_t replicas) {
  const auto inputs = fed_inputs(graph, shapes);
  const NamedShapes defaults = input_defaults(graph);
  const auto is_whole = [&](const std::string& name) {
    const auto weight = defaults.find(name);
    return fixed.contains(name) || (weight != defaults.end() && weight->second == shapes.at(name));
  };
  std::vector<StreamInfo> streams;
  for (const auto* input : inputs) {
    try {
      if (!input->type().has_tensor_type()) throw InputError("only tensors are supported");
      streams.push_back({input->name(), {onnx_data_type(input->type().tensor_type().elem_type())}});
    } catch (const InputError& error) {
      throw InputError("input '{}': {}", input->name(), error.what());
    }
  }
  Extents named;
  for (const auto& [name, shape] : shapes) {
    const size_t index = index_named(streams, name, "input");
    streams[index].type.shape = share_of(*inputs[index], shape, is_whole(name) ? 1 : replicas, named);
  }
  for (size_t i = 0; i < streams.size(); ++i) {
    if (!shapes.contains(streams[i].name)) streams[i].type.shape = own_shape(*inputs[i], named);
    streams[i].broadcast = streams[i].type.shape.empty() || is_whole(streams[i].name);
  }
  for (const auto& [name, value] : fixed) {
    StreamInfo& stream = streams[index_named(streams, name, "input")];
    if (TensorType{narrowed(value.type().type), value.shape()} != stream.device_type())
      throw InputError("input '{}' is {}, but must be {}", name, to_string(value.type()), to_string(stream.type));
    stream.fixed = value.converted(stream.type.type);
  }
  return streams;
}

}  // namespace ipusim::compiler
