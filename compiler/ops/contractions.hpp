#pragma once

// Parts of the operands of a Contraction, for passes that cut one. The weights may be followed by their zero points and
// scales, and all of those are cut alike.

#include "compiler/ops/views.hpp"

namespace ipusim::compiler {

/// The channels may be cut only at multiples of this.
int64_t channel_multiple(const Contraction& op);

/// The operands of the product over the channels from `first` to `end`.
Tensors slice_product_channels(const Contraction& op, Tensors operands, int64_t first, int64_t end);

/// Slices the weights along an axis other than that of the channels. The input stays as it is.
Tensors slice_product_weights(Tensors operands, int64_t axis, int64_t first, int64_t end);

}  // namespace ipusim::compiler
