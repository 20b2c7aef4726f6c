// Losses, and single steps of optimisers.

#include "compiler/onnx/rules.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/indexing.hpp"

namespace ipusim::compiler {
namespace {

Tensor total(Tensor x) { return reshape(reduce(x, ScalarOp::add, all_axes(x.rank())), {}); }

/// From float32 log-probabilities with their classes along axis 1.
Tensor likelihood_loss(const Call& call, Tensor logs) {
  Graph& graph = call.graph();
  const int64_t classes = extent_of(logs, 1);
  if (call[1].shape() != joined({{logs.shape()[0]}, part_of(logs.shape(), 2)}))
    throw InputError("targets of {} do not fit scores of {}", to_string(call[1].shape()), to_string(logs.shape()));
  const Tensor counts = call.has("ignore_index") ? not_equal(call[1], static_cast<double>(call.integer("ignore_index")))
                                                 : graph.filled({DataType::boolean, call[1].shape()}, 1);
  const Tensor targets = select(counts, call[1], 0);
  const Tensor weights = call.has(2) ? select(counts, gather(reshape(call.floats(2), {classes}), targets), 0)
                                     : cast(counts, DataType::float32);
  const Tensor chosen = squeeze(gather_elements(logs, unsqueeze(targets, {1}), 1), {1});
  Tensor loss = select(counts, -chosen * weights, 0);
  const std::string_view reduction = call.choice("reduction", {"mean", "sum", "none"});
  if (reduction != "none") loss = total(loss);
  return cast(reduction == "mean" ? loss / total(weights) : loss, call[0].dtype());
}

Tensors cross_entropy_loss(const Call& call) {
  const Tensor logs = log_softmax(call.floats(0), {1});
  return {likelihood_loss(call, logs), cast(logs, call[0].dtype())};
}

/// What an optimiser knows of one tensor. The gradient includes the weight decay.
struct Update {
  Tensor rate, count, value, gradient, state;
};

/// After the rate and the count, the inputs are all the values, all the gradients, and all the states. `step` gives a
/// new value and a new state.
decltype(Rule::build) optimiser(Tensors (*step)(const Call&, const Update&)) {
  return [step](const Call& call) {
    if (call.input_count() % 3 != 2)
      throw InputError("after the rate and the count there must be 3 inputs for each tensor");
    const size_t tensors = call.input_count() / 3;
    Tensors outputs(2 * tensors);
    for (size_t i = 0; i < tensors; ++i) {
      const auto input = [&](size_t kind) { return call.floats(2 + kind * tensors + i); };
      const Tensors results =
          step(call, {reshape(call.floats(0), {}), reshape(cast(call[1], DataType::float32), {}), input(0),
                      multiply_add(input(0), call.real("norm_coefficient", 0), input(1)), input(2)});
      outputs[i] = cast(results[0], call[2 + i].dtype());
      outputs[tensors + i] = cast(results[1], call[2 + i].dtype());
    }
    return outputs;
  };
}

Tensors adagrad(const Call& call, const Update& u) {
  const Tensor rate = u.rate / multiply_add(u.count, call.real("decay_factor", 0), 1);
  const Tensor squares = multiply_add(u.gradient, u.gradient, u.state);
  return {u.value - rate * u.gradient / (square_root(squares) + call.real("epsilon", 1e-6)), squares};
}

Tensors momentum(const Call& call, const Update& u) {
  const double alpha = call.real("alpha");
  const Tensor velocity =
      multiply_add(u.state, alpha, select(less(0, u.count), u.gradient * call.real("beta"), u.gradient));
  const bool looks_ahead = call.choice("mode", {"standard", "nesterov"}) == "nesterov";
  return {u.value - u.rate * (looks_ahead ? multiply_add(velocity, alpha, u.gradient) : velocity), velocity};
}

}  // namespace

std::vector<Rule> training_rules() {
  return {
      {"NegativeLogLikelihoodLoss", [](const Call& call) { return likelihood_loss(call, call.floats(0)); }},
      {"SoftmaxCrossEntropyLoss", cross_entropy_loss},
      {"ai.onnx.preview.training.Adagrad", optimiser(adagrad)},
      {"ai.onnx.preview.training.Momentum", optimiser(momentum)},
  };
}

}  // namespace ipusim::compiler
