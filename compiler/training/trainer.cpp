#include "compiler/training/trainer.hpp"

#include "compiler/graph/placement.hpp"
#include "compiler/graph/strides.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/remote.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {

namespace {

bool is_one(const Operand& value) { return !value.tensor && value.number == 1; }

Operand times(const Operand& value, double factor) {
  if (!value.tensor) return value.number * factor;
  return factor == 1 ? value.tensor : value.tensor * factor;
}

}  // namespace

struct Trainer::Step {
  /// The loss scale.
  Operand scale;
  /// By weight: the sum of its gradients, unless that is remote, and then what `combined` has made of it.
  Tensors sums;
  Tensors gradients;
  /// A float32 scalar that counts from 1.
  Tensor number;
  /// If there are any: the factor that clips the gradients, and whether the step is taken.
  Tensor clipping;
  Tensor is_taken;
};

Trainer::Trainer(Graph& graph, std::vector<Variable> weights, Optimizer optimizer, const TrainingOptions& options)
    : Trainer(graph, std::move(weights), std::vector{std::move(optimizer)}, options) {}

// NOLINTNEXTLINE(performance-unnecessary-value-param): the release took them by value.
Trainer::Trainer(Graph& graph, std::vector<Variable> weights, std::vector<Optimizer> optimizers,
                 TrainingOptions options)
    : Trainer(graph, std::move(options), std::vector<TrainedWeight>()) {
  if (optimizers.size() == 1) optimizers.resize(weights.size(), Optimizer(optimizers[0]));
  if (optimizers.size() != weights.size())
    throw InputError("{} weights were given {} optimizers", weights.size(), optimizers.size());
  for (size_t i = 0; i < weights.size(); ++i)
    add({weights[i], std::move(optimizers[i]), options_.remote_state, options_.sharded_state});
}

Trainer::Trainer(Graph& graph, TrainingOptions options, std::vector<TrainedWeight> weights)
    : graph_(graph),
      options_(std::move(options)),
      steps_(graph.variable("training steps", HostTensor::filled({DataType::int32, {}}, 0))) {
  if (options_.accumulation < 1) throw InputError("an update cannot have {} micro-batches", options_.accumulation);
  if (options_.automatic_loss_scale) automatic_scale_.emplace(graph, *options_.automatic_loss_scale);
  for (TrainedWeight& weight : weights) add(std::move(weight));
}

void Trainer::add(TrainedWeight given) {
  if (std::visit([](auto home) { return home.graph; }, given.home) != &graph_.root())
    throw InputError("a weight of another graph was given to a trainer");
  Weight& weight = weights_.emplace_back(Weight{std::move(given)});
  const Module& module = graph_.root().module();
  if (const auto* variable = std::get_if<Variable>(&weight.home)) {
    weight.name = module.variables[variable->index].name;
    weight.type = module.variables[variable->index].type;
  } else {
    const DeclaredBuffer& buffer = module.remote_buffers[std::get<RemoteBuffer>(weight.home).index];
    weight.name = buffer.name;
    weight.type = buffer.row.value_or(Graph::no_value());
  }
  if (!is_float(weight.type.type))
    throw InputError("the weight '{}' is {}, and only floats are trained", weight.name, name_of(weight.type.type));
  if (weight.whole_shape && !weight.sharded_state)
    throw InputError("the weight '{}' is sharded, so its state must be too", weight.name);
  weight.type.shape = weight.whole_shape.value_or(weight.type.shape);

  const int64_t sharers = weight.group.among(graph_.replicas()).size;
  const Shape shape = weight.sharded_state ? Shape{ceil_div(weight.type.elements(), sharers)} : weight.type.shape;
  const Directed open(graph_, &Directives::chip, any_chip);
  for (const std::string& part : weight.optimizer.state) {
    const std::string name = weight.name + ": " + part;
    const DataType type = weight.state_types.contains(part) ? weight.state_types.at(part) : DataType::float32;
    const HostTensor zeros = HostTensor::filled({type, weight.remote_state ? joined({{1}, shape}) : shape}, 0);
    weight.state.push_back(weight.remote_state ? Home(graph_.remote_buffer_holding(name, zeros))
                                               : graph_.variable(name, zeros));
  }
  if (weight.remote_sum)
    weight.sum = graph_.remote_buffer(weight.name + ": gradient", TensorType{weight.sum_type, weight.type.shape});
}

int32_t Trainer::chip_of(const Weight& weight) const {
  const auto& homes = graph_.root().module().homes;
  const auto kind =
      std::holds_alternative<Variable>(weight.home) ? Resource::Kind::variable : Resource::Kind::remote_buffer;
  const auto home = homes.find({kind, std::visit([](auto handle) { return handle.index; }, weight.home)});
  return home == homes.end() ? 0 : home->second;
}

Tensor Trainer::read(const Home& home) const {
  if (const auto* variable = std::get_if<Variable>(&home)) return graph_.read(*variable);
  return remote_load(std::get<RemoteBuffer>(home), graph_.filled({DataType::int32, {}}, 0));
}

void Trainer::write(const Home& home, Tensor value) const {
  const Module& module = graph_.root().module();
  if (const auto* variable = std::get_if<Variable>(&home))
    return graph_.assign(*variable, cast(value, module.variables[variable->index].type.type));
  const auto buffer = std::get<RemoteBuffer>(home);
  remote_store(cast(value, module.remote_buffers[buffer.index].row.value().type), {}, buffer);
}

Tensor Trainer::accumulate(const MicroBatch& micro_batch, Step& step) const {
  const Operand scale = times(step.scale, averages(MeanStrategy::post_and_loss) ? 1.0 / graph_.replicas() : 1);
  const auto run = [&](const Deliver& take) {
    std::vector<bool> delivered(weights_.size());
    const Tensor loss = micro_batch(scale, [&](size_t index, Tensor gradient) {
      if (index >= weights_.size() || delivered[index] || gradient.shape() != weights_[index].type.shape)
        throw InputError("a training step needs one gradient for each weight, of that weight's shape");
      delivered[index] = true;
      take(index, cast(gradient, DataType::float32));
    });
    if (std::ranges::count(delivered, false) > 0 || loss.elements() != 1)
      throw InputError("a training step needs a gradient for each of its {} weights, and one loss", weights_.size());
    return cast(reshape(loss, {}), DataType::float32);
  };
  if (options_.accumulation == 1) {
    return run([&](size_t index, Tensor gradient) {
      const Directed there = on_chip(graph_, chip_of(weights_[index]));
      weights_[index].sum ? write(*weights_[index].sum, gradient) : void(step.sums[index] = gradient);
    });
  }

  const TensorType scalar{DataType::float32, {}};
  const auto zeroed = [&](const TensorType& type, std::optional<RemoteBuffer> buffer = {}) {
    const Home home = buffer ? Home(*buffer) : graph_.temporary(type);
    write(home, graph_.filled(type, 0));
    return home;
  };
  // Each running mean has its own count, as the weights may be in different stages of a pipeline.
  std::vector<Home> sums, counts;
  for (const Weight& weight : weights_) {
    const Directed there = on_chip(graph_, chip_of(weight));
    sums.push_back(zeroed({weight.sum_type, weight.type.shape}, weight.sum));
    if (averages(MeanStrategy::running)) counts.push_back(zeroed(scalar));
  }
  const Home losses = zeroed(scalar);
  const auto add_gradient = [&](size_t index, Tensor gradient) {
    const Directed there = on_chip(graph_, chip_of(weights_[index]));
    if (counts.empty()) return write(sums[index], widened(read(sums[index])) + gradient);
    const Tensor count = read(counts[index]) + 1;
    write(counts[index], count);
    write(sums[index], multiply_add(widened(read(sums[index])), (count - 1) / count, gradient / count));
  };
  const auto body = [&] {
    const Tensor loss = run(add_gradient);
    write(losses, read(losses) + loss);
  };
  if (options_.pipelined) {
    pipeline(graph_, options_.accumulation, body);
  } else {
    repeat(graph_, options_.accumulation, {}, [&](const Tensors&) {
      body();
      return Tensors{};
    });
  }
  for (size_t index = 0; index < weights_.size(); ++index) {
    if (!weights_[index].sum) step.sums[index] = read(sums[index]);
  }
  return read(losses);
}

Tensor Trainer::combined(size_t index, Step& step) const {
  if (step.gradients[index]) return step.gradients[index];
  const Weight& weight = weights_[index];
  const Directed there = on_chip(graph_, chip_of(weight));
  const auto replicas = static_cast<double>(graph_.replicas()), batches = static_cast<double>(options_.accumulation);
  Tensor gradient = widened(weight.sum ? read(*weight.sum) : step.sums[index]);
  if (averages(MeanStrategy::running)) gradient = gradient / replicas;
  gradient = weight.sharded_state ? replicated_reduce_scatter(gradient, {}, weight.group)
                                  : replicated_all_reduce(gradient, {}, weight.group);
  if (averages(MeanStrategy::post)) gradient = gradient / (batches * replicas);
  if (averages(MeanStrategy::post_and_loss)) gradient = gradient / batches;
  if (!is_one(step.scale)) gradient = gradient / step.scale;
  // A remote sum is loaded again for each use, so that it takes no memory in between.
  if (!weight.sum) step.gradients[index] = gradient;
  return gradient;
}

Tensor Trainer::norm_of_gradients(Step& step) const {
  // The first has the squares that all replicas have alike, and the second this replica's share of the others.
  Tensor common, own;
  for (size_t index = 0; index < weights_.size(); ++index) {
    const Weight& weight = weights_[index];
    const uint32_t copies = weight.sharded_state ? 1 : weight.group.among(graph_.replicas()).size;
    Tensor squares = sum_of_squares({combined(index, step)}, false);
    const bool is_common = copies == graph_.replicas();
    if (!is_common && copies > 1) squares = squares / copies;
    Tensor& total = is_common ? common : own;
    total = total ? total + squares : squares;
  }
  if (own) own = replicated_all_reduce(own);
  return square_root(common && own ? common + own : common ? common : own);
}

Tensor Trainer::whole(const Weight& weight, Tensor part) {
  if (!weight.sharded_state) return part;
  return reshape(slice(replicated_all_gather(part, weight.group), 0, 0, weight.type.elements()), weight.type.shape);
}

Tensors Trainer::whole_weights() const {
  Tensors values;
  for (const Weight& weight : weights_)
    values.push_back(weight.whole_shape ? whole(weight, read(weight.home)) : read(weight.home));
  return values;
}

void Trainer::update(size_t index, Step& step) const {
  const Weight& weight = weights_[index];
  const Tensor gradient = step.clipping ? combined(index, step) * step.clipping : combined(index, step);
  const Tensor stored = read(weight.home);
  Tensor old = cast(stored, DataType::float32);
  if (weight.sharded_state && !weight.whole_shape)
    old = replicated_reduce_scatter(old, CollectiveOperator::local, weight.group);
  if (options_.on_gradient) options_.on_gradient(index, whole(weight, gradient));

  Tensors before;
  for (const Home& home : weight.state) before.push_back(widened(read(home)));
  Tensors state = before;
  const auto if_taken = [&](Tensor changed, Tensor same) {
    return step.is_taken ? select(step.is_taken, changed, same) : changed;
  };
  const Tensor value = cast(if_taken(weight.optimizer.update(old, gradient, state, step.number), old), stored.dtype());
  for (size_t i = 0; i < state.size(); ++i) write(weight.state[i], if_taken(state[i], before[i]));
  write(weight.home, weight.whole_shape ? value : whole(weight, value));
}

Tensor Trainer::step(const Loss& loss) const {
  return step_delivering([&](const Operand& scale, const Deliver& deliver) {
    const Tensors values = whole_weights();
    const Tensor result = loss(values);
    const Tensors found =
        gradients(is_one(scale) ? result : cast(result, DataType::float32) * scale, values, {options_.recompute});
    for (size_t index = 0; index < found.size(); ++index) deliver(index, found[index]);
    return result;
  });
}

Tensor Trainer::step_with_gradients(const Gradients& gradients_of) const {
  if (automatic_scale_ || averages(MeanStrategy::post_and_loss))
    throw InputError("these options choose the scale of the loss, which only step and step_delivering can use");
  return step_delivering([&](const Operand& /*scale*/, const Deliver& deliver) {
    const Tensors values = whole_weights();
    const Tensors found = gradients_of(values);
    if (found.size() != values.size() + 1 || found.back().elements() != 1)
      throw InputError("a training step needs a gradient for each of its {} weights, and then one loss", values.size());
    for (size_t index = 0; index < values.size(); ++index) deliver(index, found[index]);
    return found.back();
  });
}

Tensor Trainer::step_delivering(const MicroBatch& micro_batch) const {
  Step step{options_.loss_scale, Tensors(weights_.size()), Tensors(weights_.size())};
  if (automatic_scale_) step.scale = automatic_scale_->factor() * options_.loss_scale;
  const Tensor losses = accumulate(micro_batch, step);
  const std::string label = graph_.label();
  graph_.set_label("training steps");
  const Tensor earlier = graph_.read(steps_), count = earlier + 1;
  step.number = cast(count, DataType::float32);
  if ((options_.max_gradient_norm || automatic_scale_) && !weights_.empty()) {
    graph_.set_label("norm of the gradients");
    const Tensor norm = norm_of_gradients(step);
    // As PyTorch's clip_grad_norm_.
    if (options_.max_gradient_norm) step.clipping = minimum(*options_.max_gradient_norm / (norm + 1e-6), 1);
    if (automatic_scale_) step.is_taken = automatic_scale_->follow(norm, step.scale.tensor, count);
  }
  graph_.assign(steps_, step.is_taken ? select(step.is_taken, count, earlier) : count);
  for (size_t index = 0; index < weights_.size(); ++index) {
    const std::string& name = weights_[index].name;
    const size_t last_part = name.find_last_of("./");
    const Origin origin{.module = last_part == std::string::npos ? "" : name.substr(0, last_part),
                        .operator_name = "update"};
    graph_.name_nodes("update of " + name, std::make_shared<Origin>(origin));
    const Directed there = on_chip(graph_, chip_of(weights_[index]));
    update(index, step);
    if (options_.on_update) options_.on_update(index);
  }
  graph_.set_label(label);
  return losses / static_cast<double>(options_.accumulation);
}

}  // namespace ipusim::compiler
