#include "compiler/graph/placement.hpp"

#include "support/error.hpp"

namespace ipusim::compiler {

Directed on_chip(Graph& graph, int64_t chip) {
  const int64_t most = max_chips / graph.replicas();
  if (chip < 0 || chip >= most) {
    throw InputError("there is no chip {}: each of {} replicas can have {}", chip, graph.replicas(), most);
  }
  return {graph, &Directives::chip, static_cast<int32_t>(chip)};
}

Directed on_io_tiles(Graph& graph) { return {graph, &Directives::io_tiles, true}; }

Directed merge_exchange(Graph& graph) { return {graph, &Directives::merge, graph.fresh_number()}; }

Directed in_sequence(Graph& graph, bool ordered) {
  Directives directives = graph.directives();
  directives.in_sequence |= ordered;
  directives.unordered_block = ordered ? 0 : graph.fresh_number();
  return {graph, directives};
}

Directed with_integers(Graph& graph, DataType type) {
  return {graph, &Directives::integers, type == DataType::int64 ? Integers::int64 : Integers::int32};
}

Tensor copy_to_chip(Tensor x, int64_t chip) {
  const Directed there = on_chip(x.graph(), chip);
  // A cast to the same type is a plain copy. The pass `insert_copies` brings its operand to the chip.
  const Elementwise::Step copy{.op = ScalarOp::cast,
                               .type = x.dtype(),
                               .floats = is_float(x.dtype()),
                               .operands = {{.is_step = false, .index = 0}},
                               .quiet = x.graph().directives().quiet};
  return x.graph().add(Elementwise{{copy}}, {x}, x.type());
}

Tensor copy_between_tile_sets(Tensor x) {
  const Variable copy = x.graph().temporary(x.type());
  x.graph().assign(copy, x);
  return x.graph().read(copy);
}

}  // namespace ipusim::compiler
