#pragma once

/// @file
/// The parts that attention layers are made of.

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

/// Views [batch, steps, heads * size] as [batch, heads, steps, size].
Tensor split_heads(Tensor x, int64_t heads);
/// Views [batch, heads, steps, size] as [batch, steps, heads * size]: the inverse of `split_heads`.
Tensor join_heads(Tensor x);
/// Repeats each head of [batch, own heads, ...] until there are `heads`, so that neighbouring queries share a key.
Tensor repeat_heads(Tensor x, int64_t heads);

/// Returns the dot products of [..., queries, size] with [..., keys, size], times `scale`, plus `mask` if there is one.
/// They have the type of the product's partial sums.
Tensor attention_scores(Tensor queries, Tensor keys, double scale, Tensor mask = {});

/// Returns scaled dot-product attention: the softmax of the scores, times the values. Queries, keys and values are
/// [batch, heads, steps, size], and keys and values may have fewer heads. `mask` is optional, and is added to the
/// scores. A `causal` query sees only the keys up to its own position. A query whose keys are all masked by minus
/// infinity gives zeros.
Tensor dot_product_attention(Tensor queries, Tensor keys, Tensor values, double scale, Tensor mask, bool causal);

}  // namespace ipusim::compiler
