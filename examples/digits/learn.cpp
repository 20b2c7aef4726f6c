// Trains the digit classifier from scratch on a simulated IPU: on one chip, as four replicas, and as a pipeline of four
// chips. Usage: learn_digits FOLDER [MACHINE]

#include <algorithm>
#include <cmath>
#include <random>

#include "compiler/compile.hpp"
#include "compiler/graph/placement.hpp"
#include "compiler/graph/strides.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/training/trainer.hpp"
#include "runtime/engine.hpp"
#include "runtime/tensor/npy_file.hpp"
#include "spec/machine/reader.hpp"
#include "support/error.hpp"

namespace {

using namespace ipusim;
using namespace ipusim::compiler;

constexpr int64_t batch = 64;
constexpr int64_t epochs = 6;

struct Setup {
  const char* name;
  uint32_t replicas;
  bool pipelined;

  [[nodiscard]] int64_t accumulation() const { return pipelined ? 8 : 1; }
  [[nodiscard]] int64_t micro_batch() const { return batch / replicas / accumulation(); }
  [[nodiscard]] Directed stage(Graph& graph, int number) const { return on_chip(graph, pipelined ? number : 0); }
};

/// A weight and a bias for each layer.
std::vector<Variable> declare_weights(Graph& graph, const Setup& setup) {
  std::mt19937 random;
  std::vector<Variable> weights;
  const auto layer = [&](const std::string& name, int stage, const Shape& shape) {
    const Directed there = setup.stage(graph, stage);
    const double bound = std::sqrt(6.0 * static_cast<double>(shape[0]) / static_cast<double>(element_count(shape)));
    std::vector<double> values(element_count(shape));
    for (double& value : values) value = bound * (static_cast<double>(random()) * 0x1p-31 - 1);
    weights.push_back(graph.variable(name + " weight", HostTensor::from_reals({DataType::float32, shape}, values)));
    weights.push_back(graph.variable(name + " bias", HostTensor::filled({DataType::float32, {shape[0]}}, 0)));
  };
  layer("first", 0, {16, 1, 3, 3});
  layer("second", 1, {32, 16, 3, 3});
  layer("last", 3, {10, 32 * 4 * 4});
  return weights;
}

Tensor scores_of(Tensor x, const Tensors& weights, const Setup& setup) {
  Graph& graph = x.graph();
  for (int layer = 0; layer < 2; ++layer) {
    const Directed there = setup.stage(graph, layer);
    x = convolution(x, weights[2 * layer], {{1, 1}, {1, 1}, {1, 1}, {1, 1}}, 1);
    x = maximum(x + unsqueeze(weights[2 * layer + 1], {1, 2}), 0);
  }
  {
    const Directed there = setup.stage(graph, 2);
    x = reduce(windows(x, {2, 2}, {2, 2}, {1, 1}), ScalarOp::max, {4, 5});
  }
  const Directed there = setup.stage(graph, 3);
  return matmul(reshape(x, {x.shape()[0], 32 * 4 * 4}), transpose(weights[4], {1, 0})) + weights[5];
}

void add_training(Graph& graph, const std::vector<Variable>& weights, const Setup& setup, int64_t steps) {
  const Stream images = graph.stream({"images", {DataType::uint8, {setup.micro_batch(), 1, 8, 8}}});
  const Stream labels = graph.stream({"labels", {DataType::uint8, {setup.micro_batch(), 1}}});
  const Trainer trainer(graph, weights, sgd({.learning_rate = 0.03, .momentum = 0.8}),
                        {.accumulation = setup.accumulation(), .pipelined = setup.pipelined});
  const auto cross_entropy = [&](const Tensors& values) {
    const Tensor scores = scores_of(cast(graph.host_load(images), DataType::float32) / 16, values, setup);
    const Directed there = setup.stage(graph, 3);
    const Tensor right = equal(cast(graph.host_load(labels), DataType::int32), positions(graph, scores.shape(), 1));
    return -mean(reduce(select(right, log_softmax(scores, {1}), 0), ScalarOp::add, {1}), {0});
  };
  graph.program("train", [&] {
    repeat(graph, steps, {}, [&](const Tensors&) {
      trainer.step(cross_entropy);
      return Tensors{};
    });
  });
}

void add_testing(Graph& graph, const std::vector<Variable>& weights, const Setup& setup,
                 const std::filesystem::path& folder) {
  const Variable accuracy = graph.variable("accuracy", HostTensor::filled({DataType::float32, {}}, 0));
  graph.program("test", [&] {
    Tensors values;
    for (const Variable& weight : weights) values.push_back(graph.read(weight));
    const Tensor scores = scores_of(graph.constant(load_npy(folder / "images.npy")), values, setup);
    const Tensor right =
        equal(flatten(arg_extreme(scores, ScalarOp::max, 1, false)), graph.constant(load_npy(folder / "labels.npy")));
    graph.assign(accuracy, reshape(mean(cast(right, DataType::float32), {0}), {}));
  });
}

/// Gives each replica its share of every batch, epoch after epoch.
void feed(Engine& engine, const std::string& stream, const HostTensor& data, const Setup& setup) {
  const int64_t items = data.shape()[0] / batch * batch / setup.micro_batch();
  for (uint32_t replica = 0; replica < setup.replicas; ++replica) {
    engine.connect(stream, replica, callback_source([=, next = int64_t{replica}](std::span<std::byte> item) mutable {
                     std::copy_n(data.bytes().begin() + next * std::ssize(item), item.size(), item.begin());
                     next = (next + setup.replicas) % items;
                     return true;
                   }));
  }
}

/// Returns all the weights.
std::vector<double> train(const Setup& setup, const std::filesystem::path& folder, Machine machine) {
  const HostTensor images = load_npy(folder / "training_images.npy");
  Graph graph(setup.replicas);
  const std::vector<Variable> weights = declare_weights(graph, setup);
  add_training(graph, weights, setup, images.shape()[0] / batch * epochs);
  add_testing(graph, weights, setup, folder);
  const auto executable = std::make_shared<Executable>(compile(graph, machine));
  machine.chips = std::max<int64_t>(machine.chips, executable->total_chips());

  Engine engine(executable, Device::open(machine));
  feed(engine, "images", images, setup);
  feed(engine, "labels", load_npy(folder / "training_labels.npy"), setup);
  const RunCounters counters = engine.run("train");
  engine.run("test");
  fmt::print("{:<16}test accuracy {:.0f}% after {} cycles\n", setup.name, 100 * engine.read_tensor("accuracy").real(0),
             counters.total().value);

  std::vector<double> all;
  for (const Variable& weight : weights) {
    const std::vector<double> values = engine.read_tensor(graph.module().variables[weight.index].name).reals();
    all.insert(all.end(), values.begin(), values.end());
  }
  return all;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc < 2 || argc > 3) throw InputError("usage: learn_digits FOLDER [MACHINE]");
    const Machine machine = load_machine(argc > 2 ? argv[2] : "small");
    const std::vector<double> plain = train({"one chip", 1, false}, argv[1], machine);
    for (const Setup& setup : {Setup{"four replicas", 4, false}, Setup{"pipeline", 1, true}}) {
      const std::vector<double> weights = train(setup, argv[1], machine);
      double largest = 0;
      for (size_t i = 0; i < plain.size(); ++i) largest = std::max(largest, std::abs(weights[i] - plain[i]));
      fmt::print("{:<16}weights within {:.1e} of one chip's\n", "", largest);
    }
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
