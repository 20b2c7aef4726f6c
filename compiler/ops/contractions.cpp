#include "compiler/ops/contractions.hpp"

#include "compiler/graph/coding.hpp"

namespace ipusim::compiler {

int64_t channel_multiple(const Contraction& op) { return cut_multiple(op.weights); }

Tensors slice_product_channels(const Contraction& op, Tensors operands, int64_t first, int64_t end) {
  operands[0] = slice(operands[0], -1, first, end);
  for (size_t part = 0; part + 1 < operands.size(); ++part) {
    const int64_t start = stored_position(op.weights, part, first);
    operands[part + 1] = slice(operands[part + 1], -2, start, start + stored_extent(op.weights, part, end - first));
  }
  return operands;
}

Tensors slice_product_weights(Tensors operands, int64_t axis, int64_t first, int64_t end) {
  for (size_t i = 1; i < operands.size(); ++i) operands[i] = slice(operands[i], axis, first, end);
  return operands;
}

}  // namespace ipusim::compiler
