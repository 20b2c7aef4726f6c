#pragma once

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

/// An element-wise rule for updating weights, in float32.
struct Optimizer {
  /// The names of the tensors, shaped like a weight and at first zero, that it keeps for each weight.
  std::vector<std::string> state;
  /// Returns the new weight, and replaces `state`. `step` is a float32 scalar that counts from 1.
  std::function<Tensor(Tensor weight, Tensor gradient, Tensors& state, Tensor step)> update;
};

// These have PyTorch's formulas. An Operand may be a scalar tensor of the program, and so change at run time.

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

/// Any of the usual rules. A momentum or a decay that is the number 0 takes no work, and no state.
struct UpdateRule {
  enum class Kind { sgd, adam, rmsprop, lamb };
  Kind kind = Kind::sgd;
  Operand learning_rate = 0.01;
  Operand weight_decay = 0;
  /// The decay applies to the weight, and not through the gradient.
  bool decoupled = false;

  /// Of SGD and RMSprop.
  Operand momentum = 0;
  Operand dampening = 0;
  bool nesterov = false;

  /// How much of the mean and of the mean square is new at each step: 1 - beta, or for RMSprop 1 - alpha.
  Operand mean_rate = 0.1;
  Operand square_rate = 0.001;
  Operand epsilon = 1e-8;
  bool bias_correction = true;
  bool amsgrad = false;
  /// Of RMSprop. In TensorFlow's, the mean square starts at 1, epsilon is under the root, and the velocity has the rate
  /// in it.
  bool centered = false;
  bool tensorflow = false;

  /// LAMB scales Adam's step x by min(|w|, this) / |x|.
  Operand max_weight_norm = 65500;
  /// Each replica has a part of the weight, so a norm takes a collective.
  bool sharded = false;
  /// It goes up the gradient, and not down.
  bool maximize = false;
};
/// Its state is among "velocity", "mean", "mean square" and "greatest mean square".
Optimizer optimizer_for(const UpdateRule& rule);

/// A scalar, from float32 tensors.
Tensor sum_of_squares(const Tensors& tensors, bool over_replicas);

}  // namespace ipusim::compiler
