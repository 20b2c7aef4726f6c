#pragma once

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

/// A power of two by which the loss is multiplied, and which follows the size of the gradients.
///
/// It grows until the scaled gradients' norm is near the top of float16's range. When they overflow it shrinks, and
/// for the next few hundred steps it stays below the value that failed. It declares the variables "loss scale" and
/// "loss scale limit".
class AutomaticLossScale {
 public:
  /// The whole scale, which is this factor times any fixed one, does not grow beyond `most`.
  AutomaticLossScale(Graph& graph, double most);

  [[nodiscard]] Tensor factor() const { return graph_.read(factor_); }

  /// Chooses the next step's factor. `norm` is that of this step's gradients without any scale, `scale` is the whole
  /// scale that they had, and `step` is an int32. Returns whether the step is to be taken, as a bool scalar.
  [[nodiscard]] Tensor follow(Tensor norm, Tensor scale, Tensor step) const;

 private:
  Graph& graph_;
  double most_;
  Variable factor_;
  Variable limit_;
};

}  // namespace ipusim::compiler
