#include "compiler/ops/feeds.hpp"

#include "compiler/ops/collectives.hpp"
#include "compiler/ops/products.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

using testing::ElementsAre;

HostTensor full(const Shape& shape, double value) { return HostTensor::filled({DataType::float32, shape}, value); }

/// Tensors filled with 0, 1, ..., last.
InfeedQueue::Dataset data(int last, const Shape& shape = {4, 4}, bool repeated = true) {
  std::vector<Feed<HostTensor>> elements;
  for (int value = 0; value <= last; ++value) elements.emplace_back(full(shape, value));
  return dataset_of(elements, repeated);
}

/// Each row is filled with one of the values.
HostTensor rows(const std::vector<double>& values, const Shape& shape) {
  return tabulate({DataType::float32, joined({{std::ssize(values)}, shape})},
                  [&](const Shape& index) { return values[index[0]]; });
}

/// A program from one tensor, which all replicas get, to replica 0's result.
class Program {
 public:
  Program(const TensorType& argument, const std::function<Tensor(Tensor)>& body, uint32_t replicas = 1,
          const CompileOptions& options = {}) {
    Graph graph(replicas);
    graph.program("main", [&] {
      const Tensor result =
          body(graph.host_load(graph.stream({.name = "argument", .type = argument, .broadcast = true})));
      graph.assign(graph.variable("result", HostTensor::filled(result.type(), 0)), result);
    });
    const Machine machine = machine_named("small", {"chips=2"});
    engine =
        std::make_unique<Engine>(std::make_shared<Executable>(compile(graph, machine, options)), device_for(machine));
  }

  template <typename... Queues>
  HostTensor operator()(const HostTensor& argument, Queues&... queues) {
    (queues.connect(*engine), ...);
    engine->connect("argument", 0, ring_source(argument.bytes()));
    engine->run();
    return engine->read_tensor("result");
  }

  std::unique_ptr<Engine> engine;
};

const TensorType square{DataType::float32, {4, 4}};

Program counter(const TensorType& type, int steps, const OutfeedQueue& outfeed, uint32_t replicas = 1,
                const CompileOptions& options = {}) {
  const auto body = [&](const Tensors& v) -> Tensors {
    enqueue(outfeed, v[0]);
    return {v[0] + 1};
  };
  return {type, [&](Tensor v) { return repeat(v.graph(), steps, {v}, body)[0]; }, replicas, options};
}

Program accumulator(int steps, const InfeedQueue& infeed, const OutfeedQueue& outfeed) {
  const auto body = [&](const Tensors& v) -> Tensors {
    const Tensor sum = replicated_all_reduce(v[0] + v[1]);
    enqueue(outfeed, sum);
    return {sum};
  };
  return {square, [&](Tensor v) { return repeat(v.graph(), steps, {v}, infeed, body)[0]; },
          infeed.replication_factor()};
}

TEST(RequiredFeedCase, AnOutfeedGetsEveryRow) {
  OutfeedQueue outfeed("out");
  EXPECT_TRUE(matches(counter(square, 20, outfeed)(full({4, 4}, 1), outfeed), full({4, 4}, 21)));
  EXPECT_TRUE(matches(outfeed.dequeue()[0],
                      rows({1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20}, {4, 4})));
}

TEST(RequiredFeedCase, AnInfeedIsAccumulated) {
  InfeedQueue infeed(data(9), "in");
  OutfeedQueue outfeed("out");
  EXPECT_TRUE(matches(accumulator(20, infeed, outfeed)(full({4, 4}, 1), infeed, outfeed), full({4, 4}, 91)));
  EXPECT_TRUE(matches(outfeed.dequeue()[0],
                      rows({1, 2, 4, 7, 11, 16, 22, 29, 37, 46, 46, 47, 49, 52, 56, 61, 67, 74, 82, 91}, {4, 4})));
}

TEST(RequiredFeedCase, TwoProgramsShareADevice) {
  OutfeedQueue one("one");
  OutfeedQueue two("two");
  Program first = counter(square, 5, one);
  Program second = counter({DataType::float32, {5, 5}}, 7, two);
  EXPECT_EQ(&first.engine->device(), &second.engine->device());
  EXPECT_TRUE(matches(first(full({4, 4}, 1), one), full({4, 4}, 6)));
  EXPECT_TRUE(matches(second(full({5, 5}, 4), two), full({5, 5}, 11)));
  EXPECT_TRUE(matches(one.dequeue()[0], rows({1, 2, 3, 4, 5}, {4, 4})));
  EXPECT_TRUE(matches(two.dequeue()[0], rows({4, 5, 6, 7, 8, 9, 10}, {5, 5})));
}

TEST(RequiredFeedCase, ReplicasTakeElementsInTurn) {
  InfeedQueue infeed(data(2), "in", {2});
  OutfeedQueue outfeed("out", {2});
  EXPECT_TRUE(matches(accumulator(5, infeed, outfeed)(full({4, 4}, 0), infeed, outfeed), full({4, 4}, 48)));
  EXPECT_TRUE(matches(outfeed.dequeue()[0], rows({1, 4, 11, 23, 48}, {2, 4, 4})));
}

TEST(RequiredFeedCase, ATupleGoesInAndTheLastDictComesOut) {
  std::vector<Feed<HostTensor>> pairs;
  for (const double x : {0, 1, 2})
    pairs.push_back(Feed<HostTensor>::tuple({full({4, 4}, x), full({4, 4}, (x + 10) / 2)}));
  InfeedQueue infeed(dataset_of(pairs, true), "in");
  OutfeedQueue outfeed("out", {.mode = OutfeedMode::last});
  const auto body = [&](const Tensors& x) -> Tensors {
    const Tensor v = x[0] + x[1] + x[2];
    enqueue(outfeed, Feed<Tensor>::dict({{"v", v}, {"image1", x[1]}, {"image2", x[2]}}));
    return {v};
  };
  Program(square, [&](Tensor v) { return repeat(v.graph(), 5, {v}, infeed, body)[0]; })(full({4, 4}, 0), infeed,
                                                                                        outfeed);
  const Feed<HostTensor> last = outfeed.dequeue();
  EXPECT_TRUE(matches(last.at("v"), full({4, 4}, 31)));
  EXPECT_TRUE(matches(last.at("image1"), full({4, 4}, 1)));
  EXPECT_TRUE(matches(last.at("image2"), full({4, 4}, 5.5)));
}

TEST(RequiredFeedCase, TrainingRunsForAsManyStepsAsItIsTold) {
  std::vector<Feed<HostTensor>> batches;
  for (const double first : {0, 2, 4, 6, 8}) batches.emplace_back(rows({first, first + 1}, {4, 4, 2}));
  InfeedQueue infeed(dataset_of(batches, true), "in");
  OutfeedQueue outfeed("out", {.mode = OutfeedMode::last});
  Program train({DataType::int32, {}}, [&](Tensor steps) {
    Graph& graph = steps.graph();
    const Variable weights = graph.variable("weights", full({2, 2, 1, 1}, 1));
    const Variable bias = graph.variable("bias", full({2, 1, 1}, 0));
    return repeat(steps, {graph.filled({DataType::float32, {}}, 0)}, infeed, [&](const Tensors& arguments) -> Tensors {
      const Tensor x = move_axis(arguments[1], 3, 1);
      const Tensor y = convolution(x, graph.read(weights), {{1, 1}, {1, 1}, {0, 0}, {0, 0}}, 1) + graph.read(bias);
      const Tensor loss = reshape(reduce(y, ScalarOp::add, {0, 1, 2, 3}), {});
      // The loss is a sum, so a weight's gradient is its channel's sum, and a bias's the number of pixels.
      graph.assign(weights, graph.read(weights) - 0.1 * reduce(x, ScalarOp::add, {0, 2, 3}));
      graph.assign(bias, graph.read(bias) - 0.1 * 32);
      enqueue(outfeed, loss);
      return {loss};
    })[0];
  });
  const HostTensor first = train(HostTensor::filled({DataType::int32, {}}, 1), infeed, outfeed);
  const HostTensor later = train(HostTensor::filled({DataType::int32, {}}, 1000), infeed, outfeed);
  EXPECT_EQ(first.real(0), 64);
  EXPECT_LT(later.real(0), first.real(0));
  EXPECT_TRUE(matches(outfeed.dequeue()[0], full({}, later.real(0))));
  EXPECT_TRUE(matches(train.engine->read_tensor("bias"), full({2, 1, 1}, -3.2 * 1001), 1e-4));
}

TEST(RequiredFeedCase, AGraphHasOneOutfeed) {
  const auto both = [](Tensor v) {
    for (const char* name : {"a", "b"}) enqueue(OutfeedQueue(name), v);
    return v;
  };
  EXPECT_THAT(error_of([&] { const Program program(square, both); }),
              Says("one outfeed queue per graph", "tuple or dict"));
}

TEST(RequiredFeedCase, TheReplicationFactorMustBeTheProgramsOwn) {
  EXPECT_THAT(error_of([] { counter(square, 1, OutfeedQueue("a", {4}), 2); }), Says("factor of 4", "is 2"));
  Graph graph(2);
  EXPECT_THAT(error_of([&] { graph.program("main", [&] { dequeue(graph, InfeedQueue(data(1), "a", {4})); }); }),
              Says("factor of 4", "is 2"));
}

TEST(RequiredFeedCase, ReplicasMustCommunicateUnlessAllowedNotTo) {
  OutfeedQueue outfeed("out", {2, OutfeedMode::last});
  EXPECT_THAT(error_of([&] { counter(square, 3, outfeed, 2); }),
              Says("never communicate", "allow_independent_replicas"));
  counter(square, 3, outfeed, 2, {.allow_independent_replicas = true})(full({4, 4}, 1), outfeed);
  EXPECT_TRUE(matches(outfeed.dequeue()[0], full({2, 4, 4}, 3)));
}

TEST(RequiredFeedCase, ANameBelongsToOneLiveQueue) {
  std::optional<OutfeedQueue> first("a");
  OutfeedQueue second("a");
  counter(square, 1, *first)(full({4, 4}, 0), *first);
  Program program = counter(square, 1, second);
  second.connect(*program.engine);
  EXPECT_THAT(error_of([&] { program(full({4, 4}, 0)); }), Says("'a' exists"));
  first.reset();
  EXPECT_TRUE(matches(program(full({4, 4}, 0)), full({4, 4}, 1)));
}

TEST(Infeed, KeepsItsPlaceUntilInitialized) {
  InfeedQueue infeed(data(7, {4, 4}, false), "in");
  OutfeedQueue outfeed("out");
  Program program = accumulator(3, infeed, outfeed);
  const auto sum = [&] { return program(full({4, 4}, 0), infeed, outfeed).real(0); };
  EXPECT_EQ(sum(), 0 + 1 + 2);
  EXPECT_EQ(sum(), 3 + 4 + 5);
  EXPECT_THAT(error_of<ApplicationError>(sum), Says("stream 'in' of replica 0", "past its end"));
  infeed.initialize();
  EXPECT_EQ(sum(), 0 + 1 + 2);
  EXPECT_EQ(outfeed.dequeue()[0].shape()[0], 11);
}

TEST(Infeed, GivesNoReplicaAnElementUnlessAllGetOne) {
  InfeedQueue infeed(data(4, {4, 4}, false), "in", {2});
  OutfeedQueue outfeed("out", {2});
  Program program = accumulator(3, infeed, outfeed);
  for (int pass = 0; pass < 2; ++pass, infeed.initialize()) {
    EXPECT_THAT(error_of<ApplicationError>([&] { program(full({4, 4}, 0), infeed, outfeed); }), Says("past its end"));
  }
  const HostTensor all = outfeed.dequeue()[0];
  EXPECT_TRUE(matches(all, rows({1, 7, 1, 7}, {2, 4, 4})));
}

TEST(Infeed, RefusesAnElementOfAnotherShape) {
  InfeedQueue infeed(dataset_of({full({4, 4}, 1), full({3}, 1)}, true), "in");
  OutfeedQueue outfeed("out");
  EXPECT_THAT(error_of<ApplicationError>([&] {
                accumulator(2, infeed, outfeed)(full({4, 4}, 0), infeed, outfeed);
              }),
              Says("'in'", "element 1", "4x4"));
}

TEST(Outfeed, IsEmptyAfterADequeue) {
  OutfeedQueue all("all");
  OutfeedQueue last("last", {.mode = OutfeedMode::last});
  for (OutfeedQueue* queue : {&all, &last}) {
    counter(square, 2, *queue)(full({4, 4}, 0), *queue);
    queue->dequeue();
  }
  EXPECT_THAT(all.dequeue()[0].shape(), ElementsAre(0, 4, 4));
  EXPECT_THAT(error_of([&] { last.dequeue(); }), Says("empty"));
}

TEST(Outfeed, ABoundStallsTheRunAndDropsNothing) {
  constexpr int steps = 1000;
  OutfeedQueue outfeed("out", {.replication_factor = 2, .bound = 3});
  Program program = counter({DataType::float32, {}}, steps, outfeed, 2, {.allow_independent_replicas = true});
  const HostTensor zero = full({}, 0);
  outfeed.connect(*program.engine);
  program.engine->connect("argument", 0, ring_source(zero.bytes()));
  auto run = program.engine->run_async();
  for (int64_t seen = 0; seen < steps;) {
    const HostTensor some = outfeed.dequeue()[0];
    EXPECT_LE(some.shape()[0], 3);
    EXPECT_TRUE(
        matches(some, tabulate(some.type(), [&](const Shape& index) { return static_cast<double>(seen + index[0]); })));
    seen += some.shape()[0];
    std::this_thread::yield();
  }
  run.get();
}

}  // namespace
}  // namespace ipusim::test
