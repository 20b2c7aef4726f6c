#pragma once

#include <variant>

#include "compiler/gradient/gradients.hpp"
#include "compiler/training/optimizers.hpp"

namespace ipusim::compiler {

struct TrainingOptions {
  /// Micro-batches in each update, on each replica.
  int64_t accumulation = 1;
  /// Over micro-batches and replicas, gradients are averaged, or else summed.
  bool average = true;
  /// The chips of a replica work on different micro-batches at once. The pipeline drains before each update.
  bool pipelined = false;
  bool recompute = false;
  /// The optimizer's state lives in remote buffers, and is on the tiles only during its weight's update.
  bool remote_state = false;
  /// Each of R replicas keeps 1 / R of the state, and updates as much of each weight.
  bool sharded_state = false;
  /// The loss is multiplied by this for the backward pass, and the gradients divided by it.
  Operand loss_scale = 1;
  /// Gradients are scaled down until their norm, all together, is at most this.
  std::optional<Operand> max_gradient_norm;
  /// Given the gradient that each weight's update uses. It is whole, and on the weight's chip.
  std::function<void(size_t weight, Tensor gradient)> on_gradient;
  /// Called after each weight has its new value, and before the next one's update reads anything.
  std::function<void(size_t weight)> on_update;
};

/// Adds training steps to a graph. Whatever the options, they give the weights that one chip would, to rounding.
///
/// It declares the variable "training steps", and a variable or remote buffer "WEIGHT: STATE" for each piece of state.
class Trainer {
 public:
  /// Takes the weights' values, loads one micro-batch, and gives its loss.
  using Loss = std::function<Tensor(const Tensors& weights)>;
  /// The same for a caller that has a backward pass of its own. It gives each weight's gradient of the loss times
  /// `loss_scale`, and then the loss.
  using Gradients = std::function<Tensors(const Tensors& weights)>;

  /// A weight is updated on the chip that it was declared on.
  Trainer(Graph& graph, std::vector<Variable> weights, Optimizer optimizer, const TrainingOptions& options = {});
  /// With an optimizer for each weight.
  Trainer(Graph& graph, std::vector<Variable> weights, std::vector<Optimizer> optimizers, TrainingOptions options);

  /// Adds one update. Returns this replica's mean loss, a float32 scalar.
  Tensor step(const Loss& loss) const;
  Tensor step_with_gradients(const Gradients& gradients_of) const;

 private:
  using State = std::variant<Variable, RemoteBuffer>;

  [[nodiscard]] int32_t chip_of(size_t weight) const;
  /// The gradients as float32, and then the loss.
  [[nodiscard]] Tensors micro_batch(const Gradients& gradients_of) const;
  [[nodiscard]] Tensors accumulate(const Gradients& gradients_of) const;
  /// Over the micro-batches and the replicas. With sharded state it is this replica's part.
  [[nodiscard]] Tensor combined(size_t weight, Tensor sum) const;
  [[nodiscard]] Tensor whole(size_t weight, Tensor part) const;
  void update(size_t weight, Tensor gradient, Tensor step) const;

  Graph& graph_;
  std::vector<Variable> weights_;
  std::vector<Optimizer> optimizers_;
  TrainingOptions options_;
  Variable steps_;
  /// By weight.
  std::vector<std::vector<State>> state_;
};

}  // namespace ipusim::compiler
