#pragma once

/// @file
/// The optimizers that a Trainer can use: SGD, Adam, RMSprop and LAMB.

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

/// An element-wise rule for updating weights, in float32.
struct Optimizer {
  /// The names of the state tensors that it keeps for each weight. Each has the weight's shape, and starts as zeros.
  std::vector<std::string> state;
  /// Returns the new weight, and replaces `state`. `step` is a float32 scalar that counts from 1.
  std::function<Tensor(Tensor weight, Tensor gradient, Tensors& state, Tensor step)> update;
};

// These have PyTorch's formulas. An Operand may be a scalar tensor of the program, and so change at run time.

/// The hyperparameters of `sgd`.
struct SgdSettings {
  Operand learning_rate = 0.01;
  double momentum = 0;
  double weight_decay = 0;
};
/// Returns stochastic gradient descent, with PyTorch's formulas for momentum and weight decay.
Optimizer sgd(const SgdSettings& settings = {});

/// The hyperparameters of `adam`.
struct AdamSettings {
  Operand learning_rate = 1e-3;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  /// The decay applies to the weight, as in AdamW, and not through the gradient.
  bool decoupled = false;
};
/// Returns Adam or, with AdamSettings::decoupled, AdamW, with PyTorch's formulas.
Optimizer adam(const AdamSettings& settings = {});

/// The hyperparameters of any of the built-in optimizers, for `optimizer_for`. An Operand may be a scalar tensor, and
/// so change at run time. A momentum or a decay that is the number 0 takes no work, and no state.
struct UpdateRule {
  enum class Kind { sgd, adam, rmsprop, lamb };
  Kind kind = Kind::sgd;
  Operand learning_rate = 0.01;
  Operand weight_decay = 0;
  /// The decay applies to the weight, and not through the gradient.
  bool decoupled = false;

  /// The momentum of SGD and RMSprop.
  Operand momentum = 0;
  Operand dampening = 0;
  bool nesterov = false;

  /// The weight of the new gradient in its moving average: Adam's 1 - beta1.
  Operand mean_rate = 0.1;
  /// The weight of the new squared gradient in its moving average: Adam's 1 - beta2, or RMSprop's 1 - alpha.
  Operand square_rate = 0.001;
  Operand epsilon = 1e-8;
  bool bias_correction = true;
  bool amsgrad = false;
  /// Makes RMSprop divide by the gradient's estimated standard deviation, instead of its root mean square.
  bool centered = false;
  /// Selects TensorFlow's RMSprop, in which the mean square starts at 1, epsilon is under the root, and the velocity
  /// includes the learning rate.
  bool tensorflow = false;

  /// LAMB scales Adam's step x for the weight w by `min(|w|, max_weight_norm) / |x|`.
  Operand max_weight_norm = 65500;
  /// Each replica has a part of the weight, so a norm takes a collective.
  bool sharded = false;
  /// Whether to maximise the loss, by gradient ascent.
  bool maximize = false;
};
/// Returns the optimizer that a rule describes. The names of its state are among "velocity", "mean", "mean square" and
/// "greatest mean square".
Optimizer optimizer_for(const UpdateRule& rule);

/// Returns the sum of the squares of all elements of one or more float32 tensors, as a scalar. With `over_replicas`, it
/// is also summed over all replicas.
Tensor sum_of_squares(const Tensors& tensors, bool over_replicas);

}  // namespace ipusim::compiler
