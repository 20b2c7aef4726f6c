#include <cstring>

#include "compiler/ops/collectives.hpp"
#include "compiler/ops/feeds.hpp"
#include "compiler/ops/products.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/process.hpp"

namespace ipusim::test {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;

const TensorType word{DataType::int32, {}};

/// Copies as many items from "in" to "out" as the variable "steps" says.
std::unique_ptr<Engine> copier(StreamInfo in, uint32_t replicas = 1, uint32_t out_depth = 1) {
  Graph graph(replicas);
  in.name = "in";
  graph.program("main", [&] {
    const Stream input = graph.stream(in);
    const Stream output = graph.stream({.name = "out", .type = in.type, .to_host = true, .depth = out_depth});
    repeat(graph.read(graph.variable("steps", HostTensor::filled(word, 1))), {}, [&](const Tensors&) {
      graph.host_store(output, graph.host_load(input));
      return Tensors{};
    });
  });
  return engine_for(graph);
}

void set_steps(Engine& engine, int64_t steps) {
  engine.write_tensor("steps", HostTensor::filled(word, static_cast<double>(steps)));
}

std::shared_ptr<StreamSink> collector(std::vector<int32_t>& values) {
  return callback_sink(
      [&values](std::span<const std::byte> item) { std::memcpy(&values.emplace_back(), item.data(), 4); });
}

/// Counts from 0. It is often not ready, or slow, and now and then has the run cancelled or throws.
class MoodySource : public StreamSource {
 public:
  MoodySource(Engine& engine, uint32_t seed, uint32_t depth)
      : engine_(engine), random_(seed), depth_(std::max(depth, 1U)) {}

  bool prefetch(std::span<std::byte> item) override { return random_.between(0, 2) > 0 && fetch(item, {}); }
  bool fetch(std::span<std::byte> item, const std::stop_token& /*stop*/) override {
    if (random_.between(0, 30) == 0) std::this_thread::sleep_for(300us);
    if (random_.between(0, 60) == 0) engine_.cancel();
    if (random_.between(0, 150) == 0) throw std::runtime_error("a mood");
    std::memcpy(item.data(), &handed_out, 4);
    EXPECT_LE(++handed_out - completed, depth_);
    return true;
  }
  void complete() override { EXPECT_LE(++completed, handed_out); }
  void invalidate() override { handed_out = completed; }

  int32_t handed_out = 0;
  int32_t completed = 0;

 private:
  Engine& engine_;
  Random random_;
  int64_t depth_;
};

TEST(Streams, NoItemIsLostOrRepeated) {
  int interrupted = 0;
  for (uint32_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto replicas = static_cast<uint32_t>(random.between(1, 3));
    const auto depth = random.among<uint32_t>({0, 1, 2, 3, 7, 50});
    const bool broadcast = random.between(0, 3) == 0;
    const auto engine =
        copier({.type = word, .broadcast = broadcast, .depth = depth}, replicas, random.among<uint32_t>({0, 1, 4}));
    std::vector<std::shared_ptr<MoodySource>> sources;
    std::vector<std::vector<int32_t>> received(replicas);
    for (uint32_t replica = 0; replica < replicas; ++replica) {
      engine->connect("out", replica, collector(received[replica]));
      if (broadcast && replica > 0) continue;
      engine->connect("in", replica,
                      sources.emplace_back(std::make_shared<MoodySource>(*engine, seed * 8 + replica, depth)));
    }
    for (int run = 0; run < 12; ++run) {
      set_steps(*engine, random.among<int64_t>({0, 1, 2, 5, 40}));
      try {
        engine->run("main", {.grace = 1min});
      } catch (const ApplicationError&) {
        ++interrupted;
      }
      for (const auto& source : sources) ASSERT_EQ(source->handed_out, source->completed);
    }
    for (uint32_t replica = 0; replica < replicas; ++replica) {
      const std::vector<int32_t>& values = received[replica];
      for (int32_t i = 0; i < std::ssize(values); ++i) ASSERT_EQ(values[i], i) << "replica " << replica;
      if (!broadcast) {
        EXPECT_EQ(std::ssize(values), sources[replica]->completed);
      }
    }
  }
  EXPECT_GT(interrupted, 20);
}

TEST(Streams, QueuesLoseNothingWhenCancelledFromAnotherThread) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const auto replicas = static_cast<uint32_t>(random.between(1, 4));
    const auto counting = []() -> InfeedQueue::Iterator {
      return [next = 0.0]() mutable {
        return Feed<HostTensor>::tuple(
            {HostTensor::filled(word, next), HostTensor::filled({DataType::float32, {900}}, next++)});
      };
    };
    InfeedQueue infeed(counting, "in", {replicas, random.among<uint32_t>({0, 1, 3, 16})});
    OutfeedQueue outfeed("out", {replicas});
    Graph graph(replicas);
    graph.program("main", [&] {
      repeat(graph, 1'000'000, {}, infeed, [&](const Tensors& x) {
        enqueue(outfeed, Feed<Tensor>::tuple({x[0], replicated_all_reduce(reduce(x[1], ScalarOp::max, {0}))}));
        return Tensors{};
      });
    });
    const auto engine = engine_for(graph);
    infeed.connect(*engine);
    outfeed.connect(*engine);
    int64_t seen = 0;
    const auto check_rows = [&] {
      const Feed<HostTensor> rows = outfeed.dequeue();
      for (int64_t i = 0; i < rows[0].type().elements(); ++i, ++seen) {
        ASSERT_EQ(rows[0].integer(i), seen);
        ASSERT_EQ(rows[1].integer(i), seen / replicas * replicas * replicas + replicas * (replicas - 1) / 2);
      }
    };
    for (int run = 0; run < 8 && !HasFailure(); ++run) {
      auto running = engine->run_async("main", {.grace = 1min});
      std::this_thread::sleep_for(std::chrono::microseconds(random.between(0, 8000)));
      check_rows();
      engine->cancel();
      EXPECT_THROW(running.get(), Cancelled);
    }
    check_rows();
  }
}

TEST(Streams, ACancelledLoopFinishesItsPass) {
  Graph graph(2);
  graph.program("main", [&] {
    const Stream a = graph.stream({.name = "a", .type = word, .depth = 2});
    const Stream b = graph.stream({.name = "b", .type = word, .depth = 5});
    const Stream out = graph.stream({.name = "out", .type = word, .to_host = true});
    repeat(graph, 1'000'000'000, {}, [&](const Tensors&) {
      const Tensor x = repeat(graph, 20, {graph.host_load(a)}, [](const Tensors& v) { return Tensors{v[0] + 0}; })[0];
      graph.host_store(out, x + graph.host_load(b));
      return Tensors{};
    });
  });
  const auto engine = engine_for(graph);
  std::array<std::vector<int32_t>, 2> received;
  for (const uint32_t replica : {0, 1}) {
    for (const char* name : {"a", "b"}) {
      engine->connect(name, replica, callback_source([next = 0](std::span<std::byte> item) mutable {
                        return std::memcpy(item.data(), &next, 4), ++next > 0;
                      }));
    }
    engine->connect("out", replica, collector(received[replica]));
  }
  for (int run = 0; run < 40; ++run) {
    auto running = engine->run_async("main", {.grace = 1min});
    std::this_thread::sleep_for(run * 70us);
    engine->cancel();
    EXPECT_THROW(running.get(), Cancelled);
  }
  EXPECT_EQ(received[0], received[1]);
  for (int32_t i = 0; i < std::ssize(received[0]); ++i) ASSERT_EQ(received[0][i], 2 * i);
}

TEST(Streams, AnOutfeedStaysInStepWhereverARunIsStopped) {
  OutfeedQueue outfeed("out", {2});
  Graph graph(2);
  graph.program("main", [&] {
    repeat(graph, 1000, {graph.filled({DataType::int32, {40, 40}}, 0)}, [&](const Tensors& v) {
      enqueue(outfeed, Feed<Tensor>::tuple({v[0], transpose(v[0], {1, 0})}));
      return Tensors{replicated_all_reduce(v[0] + 1, CollectiveOperator::max)};
    });
  });
  const auto engine = engine_for(graph);
  outfeed.connect(*engine);
  for (int64_t limit = 100; limit < 60'000; limit += 397)
    EXPECT_THROW(engine->run("main", {.limit = Cycles{limit}}), ApplicationError);
  const Feed<HostTensor> rows = outfeed.dequeue();
  ASSERT_GT(rows[0].shape()[0], 100);
  for (int64_t row = 0; row < rows[0].shape()[0]; ++row) {
    ASSERT_EQ(at(rows[0], {row, 0, 0, 0}), at(rows[1], {row, 0, 0, 0}));
    ASSERT_EQ(at(rows[0], {row, 0, 0, 0}), at(rows[0], {row, 1, 0, 0}));
  }
}

TEST(Streams, ABlockedProducerAndTheEngineBehindItAreReported) {
  const auto first = copier({.type = word});
  auto second = copier({.type = word});
  std::atomic<bool> go = false;
  std::vector<int32_t> received;
  first->connect("in", 0, callback_source([&](auto) { return go.wait(false), second.reset(), true; }));
  first->connect("out", 0, collector(received));
  auto blocked = first->run_async();
  wait_until([&] { return first->stall().value_or("").ends_with("stream 'in' of replica 0"); });
  auto behind = second->run_async();
  wait_until([&] { return second->stall().has_value(); });
  second->cancel();
  EXPECT_THAT(error_of<Cancelled>([&] { behind.get(); }), Says("waits for the device"));
  go = true;
  go.notify_one();
  blocked.get();
  EXPECT_EQ(received.size(), 1);
}

TEST(Streams, RingsKeepTheirPlaceBetweenRuns) {
  const auto engine = copier({.type = word, .depth = 4});
  const std::array input = {10, 11, 12};
  std::array<int32_t, 5> output{};
  engine->connect("in", 0, ring_source(std::as_bytes(std::span(input))));
  engine->connect("out", 0, ring_sink(std::as_writable_bytes(std::span(output))));
  set_steps(*engine, 2);
  for (int run = 0; run < 3; ++run) engine->run();
  EXPECT_THAT(output, ElementsAre(12, 11, 12, 10, 11));
}

TEST(Streams, AnItemMayBeLargerThanTheDmaWindow) {
  const HostTensor large =
      tabulate({DataType::int32, {5 << 20}}, [next = 0.0](const Shape&) mutable { return next++; });
  EXPECT_TRUE(matches(run_formula(load_machine("mk2"), {large}, [](const Tensors& x) { return x; }).outputs[0], large));
}

TEST(Streams, FailuresNameTheStreamAndReplicaAndTheEngineRunsAgain) {
  const auto engine = copier({.type = word}, 2);
  const int32_t seven = 7;
  const auto sevens = [&] { return ring_source(std::as_bytes(std::span(&seven, 1))); };
  std::vector<int32_t> received;
  engine->connect("in", 0, sevens());
  for (const uint32_t replica : {0, 1}) engine->connect("out", replica, collector(received));
  EXPECT_THAT(error_of([&] { engine->run(); }), Says("stream 'in' of replica 1", "not connected"));
  engine->connect("in", 1, callback_source([](auto) { return false; }));
  EXPECT_THAT(error_of<ApplicationError>([&] { engine->run(); }), Says("stream 'in' of replica 1", "past its end"));
  engine->connect("in", 1, callback_source([](auto) -> bool { throw std::runtime_error("disk on fire"); }));
  EXPECT_THAT(error_of<ApplicationError>([&] { engine->run(); }), Says("stream 'in' of replica 1", "disk on fire"));
  engine->connect("in", 1, callback_source([&](auto) { return engine->read_tensor("steps").integer(0) > 0; }));
  EXPECT_THAT(error_of<ApplicationError>([&] { engine->run(); }), Says("own callbacks"));
  EXPECT_THAT(error_of([&] { engine->connect("inn", 0, sevens()); }), Says("did you mean 'in'"));

  engine->connect("in", 1, sevens());
  received.clear();
  engine->run();
  EXPECT_THAT(received, ElementsAre(7, 7));
}

TEST(Streams, AStallSaysWhoWaitsForWhom) {
  struct Silent : RetainingSource {
    bool produce(std::span<std::byte> /*item*/, const std::stop_token* stop) override {
      if (stop != nullptr) wait_until([&] { return stop->stop_requested(); });
      return false;
    }
  };
  const auto engine = copier({.type = word});
  std::vector<int32_t> received;
  engine->connect("in", 0, std::make_shared<Silent>());
  engine->connect("out", 0, collector(received));
  const std::string who = "the device waits for the host to supply an item on stream 'in' of replica 0";
  EXPECT_THAT(error_of<ApplicationError>([&] { engine->run("main", {.stall_timeout = 20ms}); }), Says("stalled", who));

  auto run = engine->run_async();
  wait_until([&] { return engine->stall().has_value(); });
  EXPECT_EQ(engine->stall(), who);
  engine->cancel();
  EXPECT_THAT(error_of<Cancelled>([&] { run.get(); }), Says(who));
}

/// Twenty steps whose compute takes longer than their transfers.
RunCounters pipeline(uint32_t depth, std::chrono::microseconds nap) {
  Graph graph;
  const TensorType type{DataType::float32, {64, 64}};
  graph.program("main", [&] {
    const Stream in = graph.stream({.name = "in", .type = type, .depth = depth});
    const Stream out = graph.stream({.name = "out", .type = type, .to_host = true, .depth = depth});
    repeat(graph, 20, {}, [&](const Tensors&) {
      Tensor x = graph.host_load(in);
      for (int i = 0; i < 10; ++i) x = matmul(x, x);
      graph.host_store(out, x);
      return Tensors{};
    });
  });
  const auto engine = engine_for(graph);
  engine->connect("in", 0, callback_source([&](auto) { return std::this_thread::sleep_for(nap), true; }));
  engine->connect("out", 0, callback_sink([&](auto) { std::this_thread::sleep_for(nap); }));
  return engine->run();
}

TEST(Streams, PrefetchHidesTheHostLinkBehindCompute) {
  const RunCounters waiting = pipeline(0, 0us);
  const RunCounters prefetching = pipeline(2, 0us);
  EXPECT_EQ(prefetching.compute, waiting.compute);
  EXPECT_LT(prefetching.host.value, waiting.host.value / 10);
}

TEST(Streams, ASleepingHostCostsNoCycles) {
  for (const uint32_t depth : {0, 1, 3}) EXPECT_EQ(pipeline(depth, 3ms), pipeline(depth, 0us));
}

TEST(Streams, ChipsBehindOneGatewayShareItsRate) {
  const auto host_cycles = [](int chips_per_link) {
    Graph graph(4);
    graph.program("main", [&] {
      graph.host_load(graph.stream({.name = "in", .type = {DataType::float32, {1 << 19}}, .broadcast = true}));
    });
    const auto engine =
        engine_for(graph, machine_named("small", {fmt::format("host.chips_per_link={}", chips_per_link)}));
    engine->connect("in", 0, callback_source([](auto) { return true; }));
    return static_cast<double>(engine->run().host.value);
  };
  EXPECT_NEAR(host_cycles(4) / host_cycles(1), 4, 0.25);
}

}  // namespace
}  // namespace ipusim::test
