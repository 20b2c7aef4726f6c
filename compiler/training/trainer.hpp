#pragma once

/// @file
/// Training steps for a graph, with gradient accumulation, data parallelism, pipelining and loss scaling.

#include <variant>

#include "compiler/gradient/gradients.hpp"
#include "compiler/ops/collectives.hpp"
#include "compiler/training/loss_scaling.hpp"
#include "compiler/training/optimizers.hpp"

namespace ipusim::compiler {

/// When the gradients of micro-batches and replicas are divided by their number.
enum class MeanStrategy {
  running,        ///< As they are added, so that no sum is larger than its terms.
  post,           ///< At the end.
  post_and_loss,  ///< The loss is divided by the replicas, and the sum by the micro-batches at the end.
};

/// How a Trainer computes, combines and applies gradients.
struct TrainingOptions {
  /// The number of micro-batches whose gradients each replica accumulates for one update.
  int64_t accumulation = 1;
  /// Whether gradients are averaged over micro-batches and replicas. Otherwise they are summed.
  bool average = true;
  /// The chips of a replica work on different micro-batches at once. The pipeline drains before each update.
  bool pipelined = false;
  /// Recomputes activations in the backward pass of Trainer::step to save memory; see GradientOptions::recompute.
  bool recompute = false;
  /// The optimizer's state lives in remote buffers, and is on the tiles only during its weight's update.
  bool remote_state = false;
  /// Each of R replicas keeps 1 / R of the state, and updates as much of each weight.
  bool sharded_state = false;
  /// The loss is multiplied by this for the backward pass, and the gradients divided by it.
  Operand loss_scale = 1;
  /// If set, gradients are clipped so that their global L2 norm is at most this, as by PyTorch's `clip_grad_norm_`.
  std::optional<Operand> max_gradient_norm;
  /// If set, it is called while the step is built, with each weight's index and the gradient that its update uses. The
  /// gradient is whole, and on the weight's chip.
  std::function<void(size_t weight, Tensor gradient)> on_gradient;
  /// If set, it is called while the step is built, after each weight's update has been added and before the next one's.
  std::function<void(size_t weight)> on_update;
  /// When the division for the mean is done. It matters only with `average`.
  MeanStrategy mean = MeanStrategy::post;
  /// If set, an AutomaticLossScale multiplies `loss_scale`, and this is the limit of their product. A step whose
  /// gradients have overflowed then changes no weight and is not counted.
  std::optional<double> automatic_loss_scale;
};

/// Where a weight or a piece of optimizer state is kept between steps: a variable, or the only row of a remote buffer.
using Home = std::variant<Variable, RemoteBuffer>;

/// A weight to be trained, with the settings that may differ from one weight to the next.
struct TrainedWeight {
  Home home;
  Optimizer optimizer;
  /// Replaces TrainingOptions::remote_state for this weight.
  bool remote_state = false;
  /// Replaces TrainingOptions::sharded_state for this weight.
  bool sharded_state = false;
  /// The sum of its gradients waits in a remote buffer until its update.
  bool remote_sum = false;
  /// The replicas that have the same value. Only they add their gradients, but a mean is still over all replicas.
  CommGroup group;
  /// If `home` holds only this replica's flat part of the weight, this is the whole shape. It needs `sharded_state`.
  std::optional<Shape> whole_shape;
  /// The type in which the sum of its gradients is stored. Arithmetic is in float32 regardless.
  DataType sum_type = DataType::float32;
  /// The type in which each piece of optimizer state is stored, by name. The default is float32.
  std::map<std::string, DataType> state_types;
};

/// Adds training steps to a graph. Whatever the options, they give the weights that one chip would, to rounding.
///
/// It declares the variable "training steps", and a variable or remote buffer "WEIGHT: STATE" for each piece of state.
class Trainer {
 public:
  /// Builds the forward pass. It takes the weights' values, loads one micro-batch, and returns the loss.
  using Loss = std::function<Tensor(const Tensors& weights)>;
  /// Builds the forward and backward passes of one micro-batch. It takes the weights' values, and returns for each
  /// weight the gradient of the loss times `loss_scale`, followed by the loss.
  using Gradients = std::function<Tensors(const Tensors& weights)>;

  /// Hands the trainer the gradient of the weight with this index. For a weight with `remote_sum`, the gradient needs
  /// no tile memory afterwards.
  using Deliver = std::function<void(size_t weight, Tensor gradient)>;
  /// Builds one micro-batch in the most general way. It reads the weights itself, delivers each one's gradient of the
  /// loss times `scale` once, and returns the loss.
  using MicroBatch = std::function<Tensor(const Operand& scale, const Deliver& deliver)>;

  /// Trains all the weights with one optimizer. Each weight is updated on the chip that it was declared on. The graph
  /// must outlive the trainer. Throws InputError for a weight that is not of floats, or is of another graph.
  Trainer(Graph& graph, std::vector<Variable> weights, Optimizer optimizer, const TrainingOptions& options = {});
  /// Trains each weight with its own optimizer. Throws InputError unless there is one for each weight, or one for all.
  Trainer(Graph& graph, std::vector<Variable> weights, std::vector<Optimizer> optimizers, TrainingOptions options);
  /// Trains weights that each have their own storage and settings.
  Trainer(Graph& graph, TrainingOptions options, std::vector<TrainedWeight> weights);

  /// Adds one training step to the open program: the forward and backward passes of all its micro-batches, and the
  /// update of the weights. Returns this replica's mean loss, a float32 scalar.
  Tensor step(const Loss& loss) const;
  /// As `step`, for a caller that builds its own backward pass. Throws InputError with `automatic_loss_scale` or when
  /// averaging by MeanStrategy::post_and_loss, because those change the scale of the loss.
  Tensor step_with_gradients(const Gradients& gradients_of) const;
  /// As `step`, for a caller that reads the weights itself and hands over each gradient as soon as it exists. Throws
  /// InputError unless each weight gets exactly one gradient, of its own shape.
  Tensor step_delivering(const MicroBatch& micro_batch) const;

 private:
  struct Weight : TrainedWeight {
    std::string name;
    /// Of the whole weight.
    TensorType type;
    std::vector<Home> state;
    std::optional<RemoteBuffer> sum;
  };
  /// What the updates of one step have in common.
  struct Step;

  void add(TrainedWeight given);
  [[nodiscard]] int32_t chip_of(const Weight& weight) const;
  [[nodiscard]] bool averages(MeanStrategy strategy) const { return options_.average && options_.mean == strategy; }
  [[nodiscard]] Tensor read(const Home& home) const;
  /// It rounds the value to the home's type.
  void write(const Home& home, Tensor value) const;
  /// Runs the micro-batches, and returns the sum of their losses.
  Tensor accumulate(const MicroBatch& micro_batch, Step& step) const;
  /// The gradient over the micro-batches and the replicas. With sharded state it is this replica's part.
  [[nodiscard]] Tensor combined(size_t index, Step& step) const;
  [[nodiscard]] Tensor norm_of_gradients(Step& step) const;
  [[nodiscard]] static Tensor whole(const Weight& weight, Tensor part);
  [[nodiscard]] Tensors whole_weights() const;
  void update(size_t index, Step& step) const;

  Graph& graph_;
  TrainingOptions options_;
  Variable steps_;
  std::optional<AutomaticLossScale> automatic_scale_;
  std::vector<Weight> weights_;
};

}  // namespace ipusim::compiler
