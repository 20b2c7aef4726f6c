#pragma once

#include "compiler/graph/math.hpp"

namespace ipusim::compiler {

/// An element-wise rule for updating weights, in float32.
struct Optimizer {
  /// The names of the tensors, shaped like a weight and at first zero, that it keeps for each weight.
  std::vector<std::string> state;
  /// Returns the new weight, and replaces `state`. `step` is a float32 scalar that counts from 1.
  std::function<Tensor(Tensor weight, Tensor gradient, Tensors& state, Tensor step)> update;
};

// These two have PyTorch's formulas. A learning rate may be a scalar tensor of the program, and so change at run time.

struct SgdSettings {
  Operand learning_rate = 0.01;
  double momentum = 0;
  double weight_decay = 0;
};
Optimizer sgd(const SgdSettings& settings = {});

struct AdamSettings {
  Operand learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  /// The decay applies to the weight, as in AdamW, and not through the gradient.
  bool decoupled = false;
};
Optimizer adam(const AdamSettings& settings = {});

}  // namespace ipusim::compiler
