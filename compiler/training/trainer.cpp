#include "compiler/training/trainer.hpp"

#include "compiler/graph/collectives.hpp"
#include "compiler/graph/control_flow.hpp"
#include "compiler/graph/placement.hpp"
#include "compiler/graph/remote.hpp"
#include "compiler/graph/strides.hpp"
#include "spec/error.hpp"

namespace ipusim::compiler {

Trainer::Trainer(Graph& graph, std::vector<Variable> weights, Optimizer optimizer, const TrainingOptions& options)
    : graph_(graph),
      weights_(std::move(weights)),
      optimizer_(std::move(optimizer)),
      options_(options),
      steps_(graph.variable("training steps", HostTensor::filled({DataType::int32, {}}, 0))) {
  if (options.accumulation < 1) throw InputError("an update cannot have {} micro-batches", options.accumulation);
  for (size_t index = 0; index < weights_.size(); ++index) {
    if (weights_[index].graph != &graph.root()) throw InputError("a weight of another graph was given to a trainer");
    const VariableInfo weight = graph.root().module().variables[weights_[index].index];
    if (!is_float(weight.type.type))
      throw InputError("the weight '{}' is {}, and only floats are trained", weight.name, name_of(weight.type.type));
    const Shape shape =
        options.sharded_state ? Shape{ceil_div(weight.type.elements(), graph.replicas())} : weight.type.shape;
    const HostTensor zeros =
        HostTensor::filled({DataType::float32, options.remote_state ? joined({{1}, shape}) : shape}, 0);
    std::vector<State>& state = state_.emplace_back();
    const Directed open(graph, &Directives::chip, any_chip);
    for (const std::string& part : optimizer_.state) {
      const std::string name = weight.name + ": " + part;
      state.push_back(options.remote_state ? State(graph.remote_buffer_holding(name, zeros))
                                           : graph.variable(name, zeros));
    }
  }
}

int32_t Trainer::chip_of(size_t weight) const {
  const auto& homes = graph_.root().module().homes;
  const auto home = homes.find({Resource::Kind::variable, weights_[weight].index});
  return home == homes.end() ? 0 : home->second;
}

Tensors Trainer::micro_batch(const Loss& loss) const {
  Tensors values;
  for (const Variable& weight : weights_) values.push_back(graph_.read(weight));
  const Tensor result = loss(values);
  Tensors found = gradients(result, values, {options_.recompute});
  found.push_back(reshape(result, {}));
  for (Tensor& tensor : found) tensor = cast(tensor, DataType::float32);
  return found;
}

Tensors Trainer::accumulate(const Loss& loss) const {
  std::vector<Variable> sums;
  for (size_t index = 0; index < weights_.size(); ++index) {
    const Directed there = on_chip(graph_, chip_of(index));
    const TensorType type{DataType::float32, graph_.root().module().variables[weights_[index].index].type.shape};
    graph_.assign(sums.emplace_back(graph_.temporary(type)), graph_.filled(type, 0));
  }
  sums.push_back(graph_.temporary({DataType::float32, {}}));
  graph_.assign(sums.back(), graph_.filled({DataType::float32, {}}, 0));

  const auto body = [&] {
    const Tensors found = micro_batch(loss);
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

void Trainer::update(size_t weight, Tensor gradient, Tensor step) const {
  const Directed there = on_chip(graph_, chip_of(weight));
  const Tensor old = graph_.read(weights_[weight]);
  Tensor value = cast(old, DataType::float32);
  if (options_.sharded_state) value = replicated_reduce_scatter(value, CollectiveOperator::local);
  gradient = options_.sharded_state ? replicated_reduce_scatter(gradient) : replicated_all_reduce(gradient);
  if (options_.average) gradient = gradient / static_cast<double>(options_.accumulation * graph_.replicas());

  Tensors state;
  for (const State& place : state_[weight]) {
    state.push_back(options_.remote_state ? remote_load(value, {}, std::get<RemoteBuffer>(place))
                                          : graph_.read(std::get<Variable>(place)));
  }
  value = cast(optimizer_.update(value, gradient, state, step), old.dtype());
  for (size_t i = 0; i < state.size(); ++i) {
    if (options_.remote_state) {
      remote_store(state[i], {}, std::get<RemoteBuffer>(state_[weight][i]));
    } else {
      graph_.assign(std::get<Variable>(state_[weight][i]), state[i]);
    }
  }
  if (options_.sharded_state) value = reshape(slice(replicated_all_gather(value), 0, 0, old.elements()), old.shape());
  graph_.assign(weights_[weight], value);
}

Tensor Trainer::step(const Loss& loss) const {
  const Tensors totals = options_.accumulation == 1 ? micro_batch(loss) : accumulate(loss);
  const std::string label = graph_.label();
  graph_.set_label("training steps");
  const Tensor count = graph_.read(steps_) + 1;
  graph_.assign(steps_, count);
  const Tensor number = cast(count, DataType::float32);
  for (size_t weight = 0; weight < weights_.size(); ++weight) {
    graph_.set_label("update of " + graph_.root().module().variables[weights_[weight].index].name);
    update(weight, totals[weight], number);
  }
  graph_.set_label(label);
  return totals.back() / static_cast<double>(options_.accumulation);
}

}  // namespace ipusim::compiler
