#pragma once

// The parts that attention layers are made of.

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

/// Views [batch, steps, heads * size] as [batch, heads, steps, size], and back.
Tensor split_heads(Tensor x, int64_t heads);
Tensor join_heads(Tensor x);
/// Repeats each head of [batch, own heads, ...] until there are `heads`, so that neighbouring queries share a key.
Tensor repeat_heads(Tensor x, int64_t heads);

/// How `masked_softmax` gets zeros in a row whose scores are all minus infinity. The values are the same either way.
enum class MaskedRows : uint8_t {
  /// The plain softmax gives NaNs there, and a choice for each element replaces them. They raise a floating-point trap.
  cleared_afterwards,
  /// The row's maximum counts as 0 and its sum as 1, so that no NaN arises.
  guarded,
};

/// The softmax of float32 scores along an axis, where minus infinity marks a masked element.
Tensor masked_softmax(Tensor scores, int64_t axis, MaskedRows rows);

}  // namespace ipusim::compiler
