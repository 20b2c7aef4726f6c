#include "compiler/ops/attention.hpp"

#include <cmath>

#include "compiler/ops/axes.hpp"
#include "compiler/ops/functions.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {

Tensor split_heads(Tensor x, int64_t heads) {
  const Shape& shape = x.shape();
  if (x.rank() != 3 || heads < 1 || shape[2] % heads != 0)
    throw InputError("{} cannot be split into {} heads", to_string(shape), heads);
  return move_axis(reshape(x, {shape[0], shape[1], heads, shape[2] / heads}), 2, 1);
}

Tensor join_heads(Tensor x) {
  if (x.rank() != 4) throw InputError("{} is not [batch, heads, steps, size]", to_string(x.shape()));
  return reshape(move_axis(x, 1, 2), {x.shape()[0], x.shape()[2], x.shape()[1] * x.shape()[3]});
}

Tensor repeat_heads(Tensor x, int64_t heads) {
  const int64_t own = extent_of(x, 1);
  if (own == 0 || heads % own != 0) throw InputError("{} heads cannot share {}", heads, own);
  return stretched(x, 1, heads / own);
}

Tensor masked_softmax(Tensor scores, int64_t axis, MaskedRows rows) {
  const Tensor most = reduce(scores, ScalarOp::max, {axis});
  const Tensor all_masked = equal(most, -HUGE_VAL);
  if (rows == MaskedRows::cleared_afterwards) return select(all_masked, 0, softmax(scores, {axis}));
  const Tensor powers = exponential(scores - select(all_masked, 0, most));
  return powers / select(all_masked, 1, reduce(powers, ScalarOp::add, {axis}));
}

}  // namespace ipusim::compiler
