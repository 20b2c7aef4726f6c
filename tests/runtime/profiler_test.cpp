#include "runtime/profile/profiler.hpp"

#include <numeric>

#include "compiler/graph/placement.hpp"
#include "compiler/ops/calls.hpp"
#include "compiler/ops/collectives.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/products.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

/// Runs a model with and without a profile, which must change nothing, and checks that its parts add up.
Profile profile_of(const Graph& graph, const HostTensors& inputs, const CompileOptions& options = {}) {
  const Machine machine = machine_named("small", {"chips=4"});
  const auto executable = std::make_shared<Executable>(compile(graph, machine, options));
  ModelSession session(executable, device_for(machine));
  const ModelSession::Result plain = session.run(numbered(inputs));
  Profiler profiler(*executable, machine);
  const ModelSession::Result traced =
      session.run(numbered(inputs),
                  {.trace = [&](ChipId chip, std::span<const TraceRecord> records) { profiler.add(chip, records); },
                   .traces_activity = true});
  EXPECT_EQ(traced.counters, plain.counters);
  EXPECT_TRUE(matches(traced.outputs[0], plain.outputs[0]));
  EXPECT_EQ(session.run(numbered(inputs)).counters, plain.counters);

  Profile profile = profiler.finish(traced.counters);
  const EnergyModel model(machine);
  Activity of_chips;
  double most_joules = 0;
  for (const Profile::Chip& chip : profile.chips) {
    Activity of_steps;
    for (const Profile::Step& step : chip.steps) {
      of_steps += step.activity;
      EXPECT_GE(std::ranges::min(step.activity.amounts), 0);
    }
    of_chips += of_steps;
    const double joules = model.of(of_steps).total();
    most_joules = std::max(most_joules, joules);
    EXPECT_NEAR(std::accumulate(chip.power.joules().begin(), chip.power.joules().end(), 0.0), joules, 1e-9 * joules);
    EXPECT_EQ(std::ssize(chip.power.joules()), ceil_div(plain.counters.total().value, chip.power.slice_cycles()));

    int64_t total = 0;
    for (const Profile::Step& step : chip.steps)
      total += std::accumulate(step.cycles.begin(), step.cycles.end(), int64_t{0});
    EXPECT_EQ(total, plain.counters.total().value);
    int64_t now = 0;
    for (const Profile::Interval& interval : chip.timeline) now = interval.start == now ? now + interval.cycles : -1;
    EXPECT_TRUE(chip.timeline_complete ? now == total : now > 0 && now < total);
    for (const Profile::Tile& tile : chip.tiles) {
      EXPECT_LE(tile.compute + tile.exchange, total);
      for (const MemoryLevel& level : tile.memory) EXPECT_LE(tile.code_bytes + level.bytes, executable->max_tile_bytes);
    }
  }
  EXPECT_EQ(of_chips, plain.counters.activity);
  EXPECT_EQ(of_chips[Count::instructions], plain.counters.instructions);
  EXPECT_NEAR(static_cast<double>(plain.counters.chip_picojoules), 1e12 * most_joules, 1);
  return profile;
}

void add_model(Graph& graph, const Shape& shape, const std::function<Tensor(Tensor)>& model) {
  graph.program("main", [&] {
    const Tensor y = model(graph.host_load(graph.stream({"0", {DataType::float32, shape}})));
    graph.host_store(graph.stream({"0", y.type(), true}), y);
  });
}

int64_t sum_over(const Profile& profile, const std::function<int64_t(const Profile::Step&)>& amount,
                 std::string_view label = {}) {
  int64_t sum = 0;
  for (const Profile::Chip& chip : profile.chips) {
    for (const Profile::Step& step : chip.steps)
      sum += label.empty() || profile.labels[step.info.label] == label ? amount(step) : 0;
  }
  return sum;
}

TEST(Profiler, EachCallOfASharedLayerHasItsOwnSteps) {
  constexpr int layers = 40;
  Graph graph;
  // A variable that would fill most of the chip makes memory short, so that the layers are shared.
  graph.variable("ballast", HostTensor::filled({DataType::float32, {16, 140, 1024}}, 0));
  add_model(graph, {8, 32}, [&](Tensor input) {
    return repeat(graph, 3, {input}, [&](Tensors x) {
      for (int layer = 0; layer < layers; ++layer) {
        graph.set_label(fmt::format("product {}", layer));
        x[0] = matmul(x[0], graph.constant(Random(layer).fractions({32, 32}), fmt::format("weight {}", layer)));
        graph.set_label(fmt::format("softmax {}", layer));
        x[0] = softmax(x[0], {1});
      }
      return x;
    })[0];
  });
  int calls = 0;
  const auto count_calls = [&](std::string_view stage, const std::string& text) {
    if (stage == "share_layers") calls = count_of("= invoke", text);
  };
  const Profile profile = profile_of(graph, {Random(1).fractions({8, 32})}, {.observer = count_calls});
  EXPECT_GE(calls, layers / 2);
  const auto flops = [](const Profile::Step& step) { return step.info.flops * step.runs(); };
  const auto macs = [](const Profile::Step& step) { return step.activity[Count::macs_f32]; };
  const auto compute = [](const Profile::Step& step) { return step.cycles[0]; };
  for (int layer = 0; layer < layers; ++layer) {
    EXPECT_GE(sum_over(profile, flops, fmt::format("product {}", layer)), 3 * 2 * 8 * 32 * 32) << layer;
    EXPECT_LT(sum_over(profile, flops, fmt::format("product {}", layer)), 4 * 2 * 8 * 32 * 32) << layer;
    EXPECT_EQ(sum_over(profile, macs, fmt::format("product {}", layer)), 3 * 8 * 32 * 32) << layer;
    EXPECT_GT(sum_over(profile, compute, fmt::format("softmax {}", layer)), 0) << layer;
  }
}

TEST(Profiler, OneChipsStepsAddUpToEachCounter) {
  Graph graph;
  const Graph& layer = define_function(graph, "product", {{DataType::float32, {100, 100}}},
                                       [](Graph&, const Tensors& x) { return Tensors{matmul(x[0], x[0])}; });
  add_model(graph, {100, 100}, [&](Tensor x) {
    return repeat(graph, 3, call(graph, layer, {x}),
                  [&](const Tensors& v) { return call(graph, layer, {softmax(v[0], {0})}); })[0];
  });
  const Profile profile = profile_of(graph, {Random(1).fractions({100, 100})});
  const RunCounters& counters = profile.counters;
  size_t phase = 0;
  for (const Cycles expected : {counters.compute, counters.exchange, counters.sync, counters.host}) {
    EXPECT_EQ(sum_over(profile, [&](const Profile::Step& step) { return step.cycles[phase]; }), expected.value)
        << phase;
    ++phase;
  }
  EXPECT_EQ(sum_over(profile, [](const Profile::Step& step) { return step.info.exchange_bytes * step.runs(); }),
            counters.exchange_bytes);
  EXPECT_EQ(sum_over(
                profile, [](const Profile::Step& step) { return step.info.flops * step.runs(); }, "product"),
            4 * 2'000'000);
  EXPECT_EQ(counters.activity[Count::macs_f32], 4'000'000);
  EXPECT_EQ(counters.activity[Count::fabric_bytes], counters.exchange_bytes);
  EXPECT_EQ(counters.activity[Count::host_bytes], 2 * 40'000);
  // Each of the three softmaxes takes an exponential of every element.
  EXPECT_THAT(counters.activity[Count::vector_functions], testing::AllOf(testing::Ge(30'000), testing::Le(60'000)));
  // 16 tiles that do 16 multiply-adds a cycle.
  EXPECT_THAT(sum_over(
                  profile, [](const Profile::Step& step) { return step.cycles[0]; }, "product"),
              testing::AllOf(testing::Gt(4'000'000 / 256), testing::Lt(12'000'000 / 256)));
}

TEST(Profiler, CountsLinksAndCoversChipsThatWait) {
  Graph graph(2);
  add_model(graph, {40, 40}, [&](Tensor x) { return replicated_all_reduce(copy_to_chip(matmul(x, x), 1)); });
  const Profile profile = profile_of(graph, {Random(1).fractions({80, 40})});
  EXPECT_EQ(profile.chips.size(), 4);
  // Each replica sends it to its other chip, which sends it to both members.
  EXPECT_EQ(sum_over(profile, [](const Profile::Step& step) { return step.info.link_bytes * step.runs(); }),
            2 * 3 * 6400);
  EXPECT_EQ(profile.counters.activity[Count::link_bytes], 2 * 3 * 6400);
  // The members are neighbours on a rail, and what a member sends to itself crosses no link.
  EXPECT_EQ(profile.counters.activity[Count::link_byte_hops], 2 * 2 * 6400);
}

TEST(Profiler, ATraceHasNoActivityUnlessThatIsAskedFor) {
  Graph graph;
  add_model(graph, {8, 8}, [](Tensor x) { return matmul(x, x); });
  const Machine machine = machine_named("small", {"chips=4"});
  ModelSession session(std::make_shared<Executable>(compile(graph, machine)), device_for(machine));
  for (const bool asked : {true, false}) {
    bool seen = false;
    const auto look = [&](ChipId, std::span<const TraceRecord> records) {
      for (const TraceRecord& record : records) seen |= record.kind > TraceRecord::Kind::release;
    };
    session.run(numbered({Random(1).fractions({8, 8})}), {.trace = look, .traces_activity = asked});
    EXPECT_EQ(seen, asked);
  }
}

TEST(Profiler, FollowsTheComputeTiles) {
  Graph graph;
  const Directed block = on_io_tiles(graph);
  add_model(graph, {40, 40}, [&](Tensor x) { return matmul(x, x); });
  EXPECT_GT(profile_of(graph, {Random(1).fractions({40, 40})}, {.io_tiles = 2}).chips[0].tiles.back().received_bytes,
            0);
}

TEST(Profiler, ALongRunKeepsItsTotalsAndTheStartOfItsTimeline) {
  constexpr int passes = 60'000;
  Graph graph;
  add_model(graph, {2}, [&](Tensor x) {
    // Swapping the elements takes an exchange, so each iteration adds to the timeline.
    return repeat(graph, passes, {x}, [](const Tensors& v) {
      return Tensors{concat({slice(v[0], 0, 1, 2), slice(v[0], 0, 0, 1)}, 0) + 1};
    })[0];
  });
  const Profile profile = profile_of(graph, {floats({2}, {0, 1})});
  EXPECT_EQ(profile.chips[0].timeline.size(), Profile::max_intervals);
  EXPECT_EQ(sum_over(profile, [](const Profile::Step& step) { return step.info.flops * step.runs(); }), 2 * passes);
}

}  // namespace

}  // namespace ipusim::test
