#pragma once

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
  /// It matters only with `average`.
  MeanStrategy mean = MeanStrategy::post;
  /// With this, an AutomaticLossScale multiplies `loss_scale`, up to this scale in all. A step whose gradients have
  /// overflowed changes no weight and is not counted.
  std::optional<double> automatic_loss_scale;
};

/// A tensor that lasts is a variable, or the only row of a remote buffer.
using Home = std::variant<Variable, RemoteBuffer>;

/// A weight, with all that may differ from one weight to the next.
struct TrainedWeight {
  Home home;
  Optimizer optimizer;
  /// These two take the place of the TrainingOptions of the same names.
  bool remote_state = false;
  bool sharded_state = false;
  /// The sum of its gradients waits in a remote buffer until its update.
  bool remote_sum = false;
  /// The replicas that have the same value. Only they add their gradients, but a mean is still over all replicas.
  CommGroup group;
  /// If `home` holds only this replica's flat part of the weight, this is the whole shape. It needs `sharded_state`.
  std::optional<Shape> whole_shape;
  /// The types in which the sum of its gradients and, by name, its state are kept. Arithmetic is in float32 regardless.
  DataType sum_type = DataType::float32;
  std::map<std::string, DataType> state_types;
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

  /// Takes a weight's gradient. Once it has that of a weight with a `remote_sum`, the gradient needs no tile memory.
  using Deliver = std::function<void(size_t weight, Tensor gradient)>;
  /// The most general form. It reads the weights itself, delivers each one's gradient of the loss times `scale` once,
  /// and returns the loss.
  using MicroBatch = std::function<Tensor(const Operand& scale, const Deliver& deliver)>;

  /// A weight is updated on the chip that it was declared on.
  Trainer(Graph& graph, std::vector<Variable> weights, Optimizer optimizer, const TrainingOptions& options = {});
  /// With an optimizer for each weight.
  Trainer(Graph& graph, std::vector<Variable> weights, std::vector<Optimizer> optimizers, TrainingOptions options);
  Trainer(Graph& graph, TrainingOptions options, std::vector<TrainedWeight> weights);

  /// Adds one update. Returns this replica's mean loss, a float32 scalar.
  Tensor step(const Loss& loss) const;
  /// Throws InputError if the options make the scale anything but `loss_scale`.
  Tensor step_with_gradients(const Gradients& gradients_of) const;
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
