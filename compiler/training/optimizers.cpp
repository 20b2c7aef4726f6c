#include "compiler/training/optimizers.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/ops/collectives.hpp"
#include "compiler/ops/trigonometry.hpp"
#include "compiler/ops/views.hpp"

namespace ipusim::compiler {
namespace {

bool is_zero(const Operand& value) { return !value.tensor && value.number == 0; }

/// One update of one weight.
class Update {
 public:
  Update(const UpdateRule& rule, const std::vector<std::string>& names, Tensors& state, Tensor step)
      : rule_(rule), names_(names), state_(state), step_(step) {}

  Tensor run(Tensor weight, Tensor gradient) {
    if (rule_.maximize) gradient = -gradient;
    if (!rule_.decoupled) gradient = decayed(gradient, weight);
    Tensor direction = rule_.kind == UpdateRule::Kind::sgd       ? sgd(gradient)
                       : rule_.kind == UpdateRule::Kind::rmsprop ? rmsprop(gradient)
                                                                 : adam(gradient);
    if (rule_.decoupled) direction = decayed(direction, weight);
    if (rule_.kind == UpdateRule::Kind::lamb) direction = direction * trust(weight, direction);
    const bool has_rate = rule_.tensorflow && !is_zero(rule_.momentum);
    return weight - (has_rate ? direction : rule_.learning_rate * direction);
  }

 private:
  Tensor& state(std::string_view name) { return state_.at(std::ranges::find(names_, name) - names_.begin()); }
  [[nodiscard]] Tensor scalar(const Operand& value) const {
    return value.tensor ? value.tensor : step_.graph().filled(step_.type(), value.number);
  }
  [[nodiscard]] Tensor is_first() const { return equal(step_, 1); }

  [[nodiscard]] Tensor decayed(Tensor gradient, Tensor weight) const {
    return is_zero(rule_.weight_decay) ? gradient : multiply_add(weight, rule_.weight_decay, gradient);
  }

  Tensor averaged(std::string_view name, Tensor value, const Operand& rate) {
    return state(name) = multiply_add(value - state(name), rate, state(name));
  }

  /// Divides by 1 - (1 - rate)^step, without the cancellation when the rate is small.
  [[nodiscard]] Tensor unbiased(Tensor average, const Operand& rate) const {
    if (!rule_.bias_correction) return average;
    const Tensor exponent = step_ * (rate.tensor ? Operand(log_one_plus(-rate.tensor)) : std::log1p(-rate.number));
    return average / (apply(ScalarOp::tanh, {exponent * -0.5}) * (exponential(exponent) + 1));
  }

  Tensor sgd(Tensor gradient) {
    if (is_zero(rule_.momentum)) return gradient;
    const Tensor push =
        is_zero(rule_.dampening) ? gradient : gradient * select(is_first(), 1, 1 - scalar(rule_.dampening));
    const Tensor velocity = state("velocity") = multiply_add(state("velocity"), rule_.momentum, push);
    return rule_.nesterov ? multiply_add(velocity, rule_.momentum, gradient) : velocity;
  }

  Tensor adam(Tensor gradient) {
    const Tensor mean = averaged("mean", gradient, rule_.mean_rate);
    Tensor square = averaged("mean square", gradient * gradient, rule_.square_rate);
    if (rule_.amsgrad) square = state("greatest mean square") = maximum(state("greatest mean square"), square);
    return unbiased(mean, rule_.mean_rate) / (square_root(unbiased(square, rule_.square_rate)) + rule_.epsilon);
  }

  Tensor rmsprop(Tensor gradient) {
    if (rule_.tensorflow) state("mean square") = select(is_first(), 1, state("mean square"));
    Tensor square = averaged("mean square", gradient * gradient, rule_.square_rate);
    if (rule_.centered) {
      const Tensor mean = averaged("mean", gradient, rule_.square_rate);
      square = square - mean * mean;
    }
    const Tensor direction =
        gradient / (rule_.tensorflow ? square_root(square + rule_.epsilon) : square_root(square) + rule_.epsilon);
    if (is_zero(rule_.momentum)) return direction;
    return state("velocity") = multiply_add(state("velocity"), rule_.momentum,
                                            rule_.tensorflow ? direction * rule_.learning_rate : direction);
  }

  [[nodiscard]] Tensor trust(Tensor weight, Tensor direction) const {
    const Tensor size = square_root(sum_of_squares({weight}, rule_.sharded));
    const Tensor length = square_root(sum_of_squares({direction}, rule_.sharded));
    return select(equal(minimum(size, length), 0), 1, minimum(size, rule_.max_weight_norm) / length);
  }

  const UpdateRule& rule_;
  const std::vector<std::string>& names_;
  Tensors& state_;
  Tensor step_;
};

}  // namespace

Tensor sum_of_squares(const Tensors& tensors, bool over_replicas) {
  Tensor total;
  for (const Tensor& tensor : tensors) {
    const Tensor sum = reshape(reduce(flatten(tensor * tensor), ScalarOp::add, {0}), {});
    total = total ? total + sum : sum;
  }
  return over_replicas ? replicated_all_reduce(total) : total;
}

Optimizer optimizer_for(const UpdateRule& rule) {
  const bool is_adam = rule.kind == UpdateRule::Kind::adam || rule.kind == UpdateRule::Kind::lamb;
  std::vector<std::string> names;
  if (!is_adam && !is_zero(rule.momentum)) names.emplace_back("velocity");
  if (is_adam || rule.centered) names.emplace_back("mean");
  if (rule.kind != UpdateRule::Kind::sgd) names.emplace_back("mean square");
  if (rule.amsgrad) names.emplace_back("greatest mean square");
  return {names, [rule, names](Tensor weight, Tensor gradient, Tensors& state, Tensor step) {
            return Update(rule, names, state, step).run(weight, gradient);
          }};
}

Optimizer sgd(const SgdSettings& settings) {
  return optimizer_for(
      {.learning_rate = settings.learning_rate, .weight_decay = settings.weight_decay, .momentum = settings.momentum});
}

Optimizer adam(const AdamSettings& settings) {
  return optimizer_for({.kind = UpdateRule::Kind::adam,
                        .learning_rate = settings.learning_rate,
                        .weight_decay = settings.weight_decay,
                        .decoupled = settings.decoupled,
                        .mean_rate = 1 - settings.beta1,
                        .square_rate = 1 - settings.beta2,
                        .epsilon = settings.epsilon});
}

}  // namespace ipusim::compiler
