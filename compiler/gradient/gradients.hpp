#pragma once

/// @file
/// Reverse-mode automatic differentiation, which adds a backward pass to a graph.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// How the backward pass trades computation for memory.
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

/// Adds the backward pass for several outputs of any shape, given the gradient of each: a vector-Jacobian product.
Tensors gradients(const Tensors& outputs, const Tensors& output_gradients, const Tensors& inputs,
                  const GradientOptions& options = {});

/// Returns the value of `x`, at no cost, as a tensor whose gradient counts only the operations that use this result.
/// The gradient of a plain view counts every use of the elements that it shows.
Tensor distinct(Tensor x);

/// Returns the value of `x`, marked to be kept for the backward pass. It ends a segment of recomputation.
Tensor recomputation_checkpoint(Tensor x);

}  // namespace ipusim::compiler
