#include "compiler/training/trainer.hpp"

#include "compiler/graph/placement.hpp"
#include "compiler/graph/strides.hpp"
#include "compiler/ops/collectives.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/remote.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {

namespace {

bool is_one(const Operand& value) { return !value.tensor && value.number == 1; }

}  // namespace

Trainer::Trainer(Graph& graph, std::vector<Variable> weights, Optimizer optimizer, const TrainingOptions& options)
    : Trainer(graph, std::move(weights), std::vector{std::move(optimizer)}, options) {}

Trainer::Trainer(Graph& graph, std::vector<Variable> weights, std::vector<Optimizer> optimizers,
                 TrainingOptions options)
    : graph_(graph),
      weights_(std::move(weights)),
      optimizers_(std::move(optimizers)),
      options_(std::move(options)),
      steps_(graph.variable("training steps", HostTensor::filled({DataType::int32, {}}, 0))) {
  if (optimizers_.size() == 1) optimizers_.resize(weights_.size(), Optimizer(optimizers_[0]));
  if (optimizers_.size() != weights_.size())
    throw InputError("{} weights were given {} optimizers", weights_.size(), optimizers_.size());
  if (options_.accumulation < 1) throw InputError("an update cannot have {} micro-batches", options_.accumulation);
  for (size_t index = 0; index < weights_.size(); ++index) {
    if (weights_[index].graph != &graph.root()) throw InputError("a weight of another graph was given to a trainer");
    const VariableInfo weight = graph.root().module().variables[weights_[index].index];
    if (!is_float(weight.type.type))
      throw InputError("the weight '{}' is {}, and only floats are trained", weight.name, name_of(weight.type.type));
    const Shape shape =
        options_.sharded_state ? Shape{ceil_div(weight.type.elements(), graph.replicas())} : weight.type.shape;
    const HostTensor zeros =
        HostTensor::filled({DataType::float32, options_.remote_state ? joined({{1}, shape}) : shape}, 0);
    std::vector<State>& state = state_.emplace_back();
    const Directed open(graph, &Directives::chip, any_chip);
    for (const std::string& part : optimizers_[index].state) {
      const std::string name = weight.name + ": " + part;
      state.push_back(options_.remote_state ? State(graph.remote_buffer_holding(name, zeros))
                                            : graph.variable(name, zeros));
    }
  }
}

int32_t Trainer::chip_of(size_t weight) const {
  const auto& homes = graph_.root().module().homes;
  const auto home = homes.find({Resource::Kind::variable, weights_[weight].index});
  return home == homes.end() ? 0 : home->second;
}

Tensors Trainer::micro_batch(const Gradients& gradients_of) const {
  Tensors values;
  for (const Variable& weight : weights_) values.push_back(graph_.read(weight));
  Tensors found = gradients_of(values);
  if (found.size() != values.size() + 1 || found.back().elements() != 1)
    throw InputError("a training step needs a gradient for each of its {} weights, and then one loss", values.size());
  found.back() = reshape(found.back(), {});
  for (Tensor& tensor : found) tensor = cast(tensor, DataType::float32);
  return found;
}

Tensors Trainer::accumulate(const Gradients& gradients_of) const {
  std::vector<Variable> sums;
  for (size_t index = 0; index < weights_.size(); ++index) {
    const Directed there = on_chip(graph_, chip_of(index));
    const TensorType type{DataType::float32, graph_.root().module().variables[weights_[index].index].type.shape};
    graph_.assign(sums.emplace_back(graph_.temporary(type)), graph_.filled(type, 0));
  }
  sums.push_back(graph_.temporary({DataType::float32, {}}));
  graph_.assign(sums.back(), graph_.filled({DataType::float32, {}}, 0));

  const auto body = [&] {
    const Tensors found = micro_batch(gradients_of);
    for (size_t i = 0; i < sums.size(); ++i) graph_.assign(sums[i], graph_.read(sums[i]) + found[i]);
  };
  if (options_.pipelined) {
    pipeline(graph_, options_.accumulation, body);
  } else {
    repeat(graph_, options_.accumulation, {}, [&](const Tensors&) {
      body();
      return Tensors{};
    });
  }
  Tensors totals;
  for (const Variable& sum : sums) totals.push_back(graph_.read(sum));
  return totals;
}

Tensor Trainer::combined(size_t weight, Tensor sum) const {
  const Directed there = on_chip(graph_, chip_of(weight));
  Tensor gradient = options_.sharded_state ? replicated_reduce_scatter(sum) : replicated_all_reduce(sum);
  if (options_.average) gradient = gradient / static_cast<double>(options_.accumulation * graph_.replicas());
  return is_one(options_.loss_scale) ? gradient : gradient / options_.loss_scale;
}

Tensor Trainer::whole(size_t weight, Tensor part) const {
  const TensorType type = graph_.root().module().variables[weights_[weight].index].type;
  return options_.sharded_state ? reshape(slice(replicated_all_gather(part), 0, 0, type.elements()), type.shape) : part;
}

void Trainer::update(size_t weight, Tensor gradient, Tensor step) const {
  const Tensor old = graph_.read(weights_[weight]);
  Tensor value = cast(old, DataType::float32);
  if (options_.sharded_state) value = replicated_reduce_scatter(value, CollectiveOperator::local);
  if (options_.on_gradient) options_.on_gradient(weight, whole(weight, gradient));

  Tensors state;
  for (const State& place : state_[weight]) {
    state.push_back(options_.remote_state ? remote_load(value, {}, std::get<RemoteBuffer>(place))
                                          : graph_.read(std::get<Variable>(place)));
  }
  value = cast(optimizers_[weight].update(value, gradient, state, step), old.dtype());
  for (size_t i = 0; i < state.size(); ++i) {
    if (options_.remote_state) {
      remote_store(state[i], {}, std::get<RemoteBuffer>(state_[weight][i]));
    } else {
      graph_.assign(std::get<Variable>(state_[weight][i]), state[i]);
    }
  }
  graph_.assign(weights_[weight], whole(weight, value));
}

Tensor Trainer::step(const Loss& loss) const {
  return step_with_gradients([&](const Tensors& values) {
    const Tensor result = loss(values);
    Tensors found =
        gradients(is_one(options_.loss_scale) ? result : cast(result, DataType::float32) * options_.loss_scale, values,
                  {options_.recompute});
    found.push_back(result);
    return found;
  });
}

Tensor Trainer::step_with_gradients(const Gradients& gradients_of) const {
  Tensors totals = options_.accumulation == 1 ? micro_batch(gradients_of) : accumulate(gradients_of);
  const std::string label = graph_.label();
  graph_.set_label("training steps");
  const Tensor count = graph_.read(steps_) + 1;
  graph_.assign(steps_, count);
  const Tensor number = cast(count, DataType::float32);
  Tensor clipping;
  if (options_.max_gradient_norm && !weights_.empty()) {
    graph_.set_label("norm of the gradients");
    for (size_t weight = 0; weight < weights_.size(); ++weight) totals[weight] = combined(weight, totals[weight]);
    const Tensor norm = square_root(sum_of_squares({totals.begin(), totals.end() - 1}, options_.sharded_state));
    // As PyTorch's clip_grad_norm_.
    clipping = minimum(*options_.max_gradient_norm / (norm + 1e-6), 1);
  }
  for (size_t weight = 0; weight < weights_.size(); ++weight) {
    const std::string& name = graph_.root().module().variables[weights_[weight].index].name;
    const size_t last_part = name.find_last_of("./");
    const Origin origin{.module = last_part == std::string::npos ? "" : name.substr(0, last_part),
                        .operator_name = "update"};
    graph_.name_nodes("update of " + name, std::make_shared<Origin>(origin));
    const Directed there = on_chip(graph_, chip_of(weight));
    update(weight, clipping ? totals[weight] * clipping : combined(weight, totals[weight]), number);
    if (options_.on_update) options_.on_update(weight);
  }
  graph_.set_label(label);
  return totals.back() / static_cast<double>(options_.accumulation);
}

}  // namespace ipusim::compiler
