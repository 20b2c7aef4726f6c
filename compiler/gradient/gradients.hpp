#pragma once

// Reverse-mode differentiation.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

struct GradientOptions {
  /// Keeps only the values that cross from one segment of the forward pass to the next, and works out the others again.
  /// A segment ends at a checkpoint and where the chip changes. With no checkpoints, n layers make about sqrt(n).
  /// A called function keeps nothing but its arguments.
  bool recompute = false;
};

/// Adds the operations that give the gradient of `loss`, one float, with respect to each of `inputs`: zeros if the
/// loss does not depend on it. Each goes on the chip of the operation that it mirrors.
///
/// Gradients pass through calls, but not through the loops and branches that run on the device, nor through variables
/// or remote buffers: that is an InputError.
Tensors gradients(Tensor loss, const Tensors& inputs, const GradientOptions& options = {});

/// The same for several outputs of any shape, given the gradient of each.
Tensors gradients(const Tensors& outputs, const Tensors& output_gradients, const Tensors& inputs,
                  const GradientOptions& options = {});

/// The same value, at no cost, as a tensor of its own: its gradient counts only what is made from it. A view's counts
/// every use of the elements that it shows.
Tensor distinct(Tensor x);

/// The same value. It is kept for the backward pass, and ends a segment.
Tensor recomputation_checkpoint(Tensor x);

}  // namespace ipusim::compiler
