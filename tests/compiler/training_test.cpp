#include "compiler/graph/placement.hpp"
#include "compiler/ops/collectives.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/training/trainer.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

constexpr int64_t batch = 24;
constexpr int64_t steps = 3;

struct Trained {
  HostTensors weights;
  RunCounters counters;
  uint32_t tile_bytes;
};

/// Three layers, one on each chip if there are three, with a connection that skips the middle one.
Trained train(const Optimizer& optimizer, const TrainingOptions& options, uint32_t replicas = 1, int64_t chips = 1,
              int64_t width = 13) {
  Random random(4);
  Graph graph(replicas);
  std::vector<Variable> weights;
  for (int64_t layer = 0; layer < 3; ++layer) {
    const Directed there = on_chip(graph, layer % chips);
    weights.push_back(graph.variable(std::to_string(layer), random.fractions({width, width})));
  }
  const TensorType item{DataType::float32, {batch / replicas / options.accumulation, width}};
  const Stream inputs = graph.stream({"x", item});
  const Trainer trainer(graph, weights, optimizer, options);
  graph.program("main", [&] {
    trainer.step([&](const Tensors& w) {
      Tensors y = {graph.host_load(inputs)};
      for (int64_t layer = 0; layer < 3; ++layer) {
        const Directed there = on_chip(graph, layer % chips);
        y.push_back(apply(ScalarOp::tanh, {matmul(layer == 2 ? y[2] + y[1] : y.back(), w[layer]) * 0.25}));
      }
      return mean(y.back() * y.back(), {0, 1});
    });
  });

  const auto engine = engine_for(graph);
  Trained result{{}, {}, engine->executable().max_tile_bytes};
  for (int64_t step = 0; step < steps; ++step) {
    const HostTensor data = random.fractions({batch, width});
    const size_t share = data.bytes().size() / replicas;
    for (uint32_t replica = 0; replica < replicas; ++replica)
      engine->connect("x", replica, ring_source(data.bytes().subspan(replica * share, share)));
    result.counters = engine->run();
  }
  for (const char* name : {"0", "1", "2"}) result.weights.push_back(engine->read_tensor(name, replicas - 1));
  return result;
}

TEST(Training, EveryArrangementGivesOneChipsWeights) {
  const Optimizer optimizer = adam({.learning_rate = 0.01, .epsilon = 1e-5});
  const Trained plain = train(optimizer, {});
  for (uint32_t choice = 1; choice < 64; choice += 3) {
    const auto has = [&](int bit) { return (choice >> bit & 1) != 0; };
    const TrainingOptions options{has(0) ? 4 : 1, true, has(1), has(2), has(3), has(4)};
    const Trained other = train(optimizer, options, has(4) || choice % 5 == 0 ? 3 : 1, has(5) || has(1) ? 3 : 1);
    for (size_t i = 0; i < plain.weights.size(); ++i)
      EXPECT_TRUE(matches(other.weights[i], plain.weights[i], 1e-5)) << choice;
  }
}

TEST(Training, SummingIsAveragingAtAHigherRate) {
  const Trained summed = train(sgd({.learning_rate = 0.1}), {.accumulation = 3, .average = false}, 2);
  EXPECT_TRUE(matches(summed.weights[0], train(sgd({.learning_rate = 0.6}), {}).weights[0], 1e-6));
}

TEST(Training, APipelineKeepsItsChipsBusy) {
  const auto cycles = [](bool pipelined) {
    return train(sgd(), {.accumulation = 24, .pipelined = pipelined}, 1, 3, 300).counters.total().value;
  };
  EXPECT_LT(cycles(true), cycles(false) * 3 / 4);
}

TEST(Training, RemoteOrShardedStateLeavesTheTiles) {
  const auto bytes = [](const TrainingOptions& options) { return train(adam(), options, 4, 1, 300).tile_bytes; };
  const uint32_t state = 2 * 3 * 300 * 300 * 4 / 16;
  // A layer's remote state is on the tiles while that layer is updated.
  EXPECT_LT(bytes({.remote_state = true}), bytes({}) - state / 4);
  EXPECT_LT(bytes({.sharded_state = true}), bytes({}) - state / 2);
}

/// Of a weight that starts at 2, after three steps on the loss w^3.
double descend(const Optimizer& optimizer) {
  Graph graph;
  const Trainer trainer(graph, {graph.variable("w", floats({1}, {2}))}, optimizer);
  graph.program("main", [&] { trainer.step([](const Tensors& w) { return w[0] * w[0] * w[0]; }); });
  const auto engine = engine_for(graph);
  for (int64_t step = 0; step < steps; ++step) engine->run();
  return engine->read_tensor("w").real(0);
}

// The expected values are PyTorch's.
TEST(Optimizers, GivePyTorchsSteps) {
  EXPECT_NEAR(descend(sgd({.learning_rate = 0.01, .momentum = 0.9, .weight_decay = 0.5})), 1.34185363, 1e-6);
  EXPECT_NEAR(descend(adam({.learning_rate = 0.3, .weight_decay = 0.5})), 1.12271274, 1e-6);
  EXPECT_NEAR(descend(adam({.learning_rate = 0.3, .weight_decay = 0.5, .decoupled = true})), 0.52757141, 1e-6);
}

}  // namespace

}  // namespace ipusim::test
