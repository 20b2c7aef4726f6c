#include "compiler/training/optimizers.hpp"

#include <cmath>

namespace ipusim::compiler {
namespace {

Tensor decayed(Tensor gradient, Tensor weight, double decay) {
  return decay == 0 ? gradient : multiply_add(weight, decay, gradient);
}

/// 1 - beta^step, without the cancellation when beta is near 1.
Tensor bias_of(double beta, Tensor step) {
  if (beta == 0) return step.graph().filled(step.type(), 1);
  const Tensor exponent = step * std::log(beta);
  return apply(ScalarOp::tanh, {exponent * -0.5}) * (exponential(exponent) + 1);
}

}  // namespace

Optimizer sgd(const SgdSettings& settings) {
  const auto update = [settings](Tensor weight, Tensor gradient, Tensors& state, Tensor /*step*/) {
    gradient = decayed(gradient, weight, settings.weight_decay);
    if (!state.empty()) gradient = state[0] = multiply_add(state[0], settings.momentum, gradient);
    return weight - settings.learning_rate * gradient;
  };
  return {settings.momentum == 0 ? std::vector<std::string>{} : std::vector<std::string>{"velocity"}, update};
}

Optimizer adam(const AdamSettings& settings) {
  const auto update = [settings](Tensor weight, Tensor gradient, Tensors& state, Tensor step) {
    if (!settings.decoupled) gradient = decayed(gradient, weight, settings.weight_decay);
    state[0] = multiply_add(gradient - state[0], 1 - settings.beta1, state[0]);
    state[1] = multiply_add(gradient * gradient, 1 - settings.beta2, state[1] * settings.beta2);
    const Tensor size = square_root(state[1] / bias_of(settings.beta2, step)) + settings.epsilon;
    const Tensor direction = state[0] / bias_of(settings.beta1, step) / size;
    return weight - settings.learning_rate *
                        (settings.decoupled ? decayed(direction, weight, settings.weight_decay) : direction);
  };
  return {{"mean", "mean square"}, update};
}

}  // namespace ipusim::compiler
