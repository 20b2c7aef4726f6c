#include "compiler/ops/remote.hpp"

#include "compiler/ops/views.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// Empty for one row, else their number.
Shape count_of(Tensor offsets) {
  if (offsets && (offsets.dtype() != DataType::int32 || offsets.rank() > 1)) {
    throw InputError("offsets must be an integer or a vector of them, not {}", to_string(offsets.type()));
  }
  return offsets ? offsets.shape() : Shape{};
}

Tensor as_vector(Graph& graph, Tensor offsets) {
  return offsets ? flatten(offsets) : graph.filled({DataType::int32, {1}}, 0);
}

RemoteBuffer buffer_for(Tensor rows, Tensor offsets, std::optional<RemoteBuffer> buffer) {
  const Shape count = count_of(offsets);
  if (part_of(rows.shape(), 0, count.size()) != count)
    throw InputError("{} offsets do not fit a tensor of {}", count[0], to_string(rows.shape()));
  const TensorType row{rows.dtype(), part_of(rows.shape(), count.size())};
  if (!buffer) return rows.graph().default_remote_buffer(row);
  rows.graph().settle(*buffer, row);
  return *buffer;
}

Tensor load_rows(Graph& graph, RemoteBuffer buffer, Tensor offsets) {
  if (buffer.graph != &graph.root()) throw InputError("a remote buffer of another graph was used");
  const DeclaredBuffer& declared = graph.root().module().remote_buffers[buffer.index];
  if (!declared.row)
    throw InputError("remote buffer '{}' has no type yet, so a tensor must stand for it", declared.name);
  const TensorType type{declared.row->type, joined({count_of(offsets), declared.row->shape})};
  if (type.elements() == 0) return graph.filled(type, 0);
  const Tensor rows = as_vector(graph, offsets);
  return reshape(
      graph.add(RemoteLoad{{}, buffer.index}, {rows}, {type.type, {rows.elements(), declared.row->elements()}}),
      type.shape);
}

}  // namespace

void remote_store(Tensor value, Tensor offsets, std::optional<RemoteBuffer> buffer) {
  Graph& graph = value.graph();
  const RemoteBuffer target = buffer_for(value, offsets, buffer);
  if (!buffer) graph.claim(target, value);
  if (value.elements() == 0) return;
  const Tensor rows = as_vector(graph, offsets);
  graph.add(RemoteStore{{}, target.index},
            {rows, reshape(value, {rows.elements(), value.elements() / rows.elements()})}, Graph::no_value());
}

Tensor remote_load(Tensor like, Tensor offsets, std::optional<RemoteBuffer> buffer) {
  return load_rows(like.graph(), buffer_for(like, offsets, buffer), offsets);
}

Tensor remote_load(RemoteBuffer buffer, Tensor offsets) {
  return load_rows(offsets ? offsets.graph() : *buffer.graph, buffer, offsets);
}

}  // namespace ipusim::compiler
