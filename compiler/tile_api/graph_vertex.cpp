#include "compiler/tile_api/graph_vertex.hpp"

#include <bit>

#include "compiler/ops/views.hpp"
#include "compiler/tile_api/vertex_fields.hpp"
#include "support/error.hpp"
#include "support/suggestion.hpp"

namespace ipusim::compiler {
namespace {

std::vector<VertexCall::Scalar> scalars_of(const VertexCall& call, const std::vector<VertexField>& fields) {
  if (!call.scalars.empty()) {
    if (!call.attributes.empty()) throw InputError("vertex '{}' was given scalars and attributes too", call.vertex);
    return call.scalars;
  }
  std::vector<std::string> names;
  for (const VertexField& field : fields) {
    if (!field.is_span()) names.push_back(field.name);
  }
  for (const auto& [name, value] : call.attributes) {
    if (std::ranges::count(names, name) == 0)
      throw InputError("vertex '{}' has no attribute '{}'; {}", call.vertex, name, suggestion(name, names));
  }
  std::vector<VertexCall::Scalar> scalars;
  for (const VertexField& field : fields) {
    if (field.is_span()) continue;
    const auto given = call.attributes.find(field.name);
    if (given == call.attributes.end())
      throw InputError("vertex '{}' needs a value for its attribute '{}'", call.vertex, field.name);
    const auto* integer = std::get_if<int32_t>(&given->second);
    const bool converts = integer != nullptr && field.letter == float_field;
    scalars.push_back(converts ? static_cast<float>(*integer) : given->second);
  }
  return scalars;
}

}  // namespace

Tensors apply_vertex(const TileCode& code, const VertexCall& call, const Tensors& inputs) {
  if (inputs.empty() || call.outputs.empty()) throw InputError("vertex '{}' needs an input and an output", call.vertex);
  const std::vector<VertexField> declared = fields_of(code, call.vertex);
  std::string fields;
  const auto is_whole = [&] { return fields.size() < declared.size() && declared[fields.size()].is_whole; };
  const auto part_of = [&](const TensorType& type, int64_t parts) {
    if (call.parts < 1 || type.elements() == 0 || type.elements() % parts != 0)
      throw InputError("vertex '{}' cannot have {} in {} parts", call.vertex, to_string(type), call.parts);
    fields += span_field(type.type);
    return type.elements() / parts;
  };
  Tensors rows;
  for (const Tensor& input : inputs) {
    const int64_t parts = is_whole() ? 1 : call.parts;
    rows.push_back(reshape(input, {parts, part_of(input.type(), parts)}));
  }
  Codelet op;
  const DataType type = narrowed(call.outputs[0].type);
  for (const TensorType& output : call.outputs) {
    if (narrowed(output.type) != type)
      throw InputError("the outputs of vertex '{}' must have one element type", call.vertex);
    if (is_whole())
      throw InputError("the field '{}' of vertex '{}' is whole, so it cannot be an output",
                       declared[fields.size()].name, call.vertex);
    op.parts.push_back(part_of(output, call.parts));
  }
  for (const auto& scalar : scalars_of(call, declared)) {
    fields += scalar.index() == 0 ? int_field : float_field;
    op.words.push_back(std::visit([](auto value) { return std::bit_cast<uint32_t>(value); }, scalar));
  }
  op.function = checked_entry(code, call.vertex, fields);

  const Tensor all = inputs[0].graph().add(
      op, rows, {type, {call.parts, std::accumulate(op.parts.begin(), op.parts.end(), int64_t{0})}});
  Tensors results;
  int64_t first = 0;
  for (size_t i = 0; i < op.parts.size(); first += op.parts[i++])
    results.push_back(reshape(slice(all, 1, first, first + op.parts[i]), call.outputs[i].shape));
  return results;
}

}  // namespace ipusim::compiler
