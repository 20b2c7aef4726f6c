#include "compiler/tile_api/graph_vertex.hpp"

#include <bit>

#include "compiler/ops/views.hpp"
#include "compiler/tile_api/vertex_fields.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {

Tensors apply_vertex(const TileCode& code, const VertexCall& call, const Tensors& inputs) {
  if (inputs.empty() || call.outputs.empty()) throw InputError("vertex '{}' needs an input and an output", call.vertex);
  std::string fields;
  const auto part_of = [&](const TensorType& type) {
    if (call.parts < 1 || type.elements() == 0 || type.elements() % call.parts != 0)
      throw InputError("vertex '{}' cannot have {} in {} parts", call.vertex, to_string(type), call.parts);
    fields += span_field(type.type);
    return type.elements() / call.parts;
  };
  Tensors rows;
  for (const Tensor& input : inputs) rows.push_back(reshape(input, {call.parts, part_of(input.type())}));
  Codelet op;
  const DataType type = narrowed(call.outputs[0].type);
  for (const TensorType& output : call.outputs) {
    if (narrowed(output.type) != type)
      throw InputError("the outputs of vertex '{}' must have one element type", call.vertex);
    op.parts.push_back(part_of(output));
  }
  for (const auto& scalar : call.scalars) {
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
