#include "compiler/ops/attention.hpp"

#include <cmath>

#include "compiler/ops/axes.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/products.hpp"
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

Tensor attention_scores(Tensor queries, Tensor keys, double scale, Tensor mask) {
  const Tensor sums = matmul_sums(queries, move_axis(keys, -2, -1));
  const Tensor scores = mask ? multiply_add(sums, scale, broadcast_to(widened(mask), sums.shape())) : sums * scale;
  return rounded_step(scores, partials_for(queries));
}

Tensor dot_product_attention(Tensor queries, Tensor keys, Tensor values, double scale, Tensor mask, bool causal) {
  const int64_t heads = extent_of(queries, 1);
  Tensor scores = attention_scores(queries, repeat_heads(keys, heads), scale, mask);
  if (causal) {
    Graph& graph = scores.graph();
    const Tensor seen = less_equal(positions(graph, scores.shape(), 3), positions(graph, scores.shape(), 2));
    scores = select(seen, scores, -HUGE_VAL);
  }
  const Tensor weights = softmax_as(scores, {-1}, values.dtype(), mask ? MaskedRows::zero : MaskedRows::nan);
  return matmul(weights, repeat_heads(values, heads));
}

}  // namespace ipusim::compiler
