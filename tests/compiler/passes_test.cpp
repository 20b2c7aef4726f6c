#include <filesystem>

#include "compiler/graph/placement.hpp"
#include "compiler/ops/calls.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/ops/remote.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

const Machine& small() {
  static const Machine machine = load_machine("small");
  return machine;
}

TEST(Simplify, DoesEqualWorkOnceAndIdleWorkNever) {
  const Formula formula = [](const Tensors& x) {
    const Tensor same = cast(cast(-(-(x[0] * 1)) / 1, DataType::float32), DataType::float16);
    logarithm(x[0]);
    return Tensors{exponential(x[0]) + exponential(same), x[0] + 0};
  };
  const HostTensors inputs = {HostTensor::filled({DataType::float16, {2}}, -0.0)};
  const std::string text = listing("simplify", inputs, formula);
  EXPECT_EQ(count_of("[exp]", text), 1);
  EXPECT_EQ(count_of("= elementwise", text), 3);
  EXPECT_FALSE(std::signbit(run_formula(small(), inputs, formula).outputs[1].real(0)));
}

TEST(Outlining, KeepsOneCopyOfAFunctionsCode) {
  const HostTensors inputs = {Random(1).fractions({64, 64})};
  const Formula formula = [](Tensors x) {
    const Graph& layer = define_function(x[0].graph(), "layer", {x[0].type()}, [](Graph&, const Tensors& y) {
      return Tensors{softmax(gelu(matmul(y[0], y[0])), {1})};
    });
    for (int i = 0; i < 20; ++i) x = call(x[0].graph(), layer, x);
    return x;
  };
  const CompileOptions inlined{.optimisations = {.outline_calls = false}};
  EXPECT_EQ(count_of("matrix_nest", listing("lower", inputs, formula)), 1);
  EXPECT_EQ(count_of("matrix_nest", listing("lower", inputs, formula, inlined)), 20);
  EXPECT_LT(compile_formula(small(), inputs, formula)->tile_images[0].size() * 4,
            compile_formula(small(), inputs, formula, inlined)->tile_images[0].size());
  EXPECT_TRUE(matches(run_formula(small(), inputs, formula).outputs[0],
                      run_formula(small(), inputs, formula, inlined).outputs[0], 1e-6));
}

TEST(Outlining, RefusesAFunctionThatCallsItself) {
  Graph graph;
  Graph& function = graph.function("again");
  call(function, function, {});
  graph.program("main", [&] { call(graph, function, {}); });
  EXPECT_THAT(error_of([&] { compile(graph, small()); }), Says("'again' calls itself"));
}

/// Four items each go out through a row of a buffer of their own.
ModelSession::Result relay(bool merged, bool ordered, const CompileOptions& options = {}) {
  Graph graph;
  graph.program("main", [&] {
    const Directed block(graph, &Directives::merge, merged ? graph.fresh_number() : 0);
    const Directed sequence = in_sequence(graph, ordered);
    for (int i = 0; i < 4; ++i) {
      const std::string name = std::to_string(i);
      const RemoteBuffer buffer = graph.remote_buffer(name);
      const Tensor item = graph.host_load(graph.stream({name, {DataType::float32, {2}}}));
      remote_store(item + i, {}, buffer);
      graph.host_store(graph.stream({name, item.type(), true}), remote_load(buffer));
    }
  });
  return ModelSession(std::make_shared<Executable>(compile(graph, small(), options)), device_for(small()))
      .run(numbered(HostTensors(4, floats({2}, {1, 5}))));
}

TEST(MergeExchange, LowersTheNumberOfSyncsAndChangesNoValue) {
  const auto plain = relay(false, false);
  const auto merged = relay(true, false);
  EXPECT_EQ(plain.counters.syncs - merged.counters.syncs, 16 - 4);
  EXPECT_LT(merged.counters.total(), plain.counters.total());
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(matches(merged.outputs[i], floats({2}, {1.0 + i, 5.0 + i})));
  EXPECT_EQ(relay(true, false, {.optimisations = {.merge_exchanges = false}}).counters, plain.counters);
}

TEST(MergeExchange, InSequenceJoinsOnlyNeighbours) {
  EXPECT_EQ(relay(false, false).counters.syncs - relay(true, true).counters.syncs, 3);
}

/// A loop that multiplies each item by a matrix, with streams that have no buffering of their own.
std::pair<RunCounters, std::vector<std::byte>> stream_through(const CompileOptions& options) {
  constexpr int64_t items = 20;
  const HostTensor data = Random(5).tensor({DataType::float32, {items, 48, 128}});
  const TensorType item{DataType::float32, {48, 128}};
  Graph graph;
  const Stream in = graph.stream({.name = "in", .type = item, .depth = 0});
  const Stream out = graph.stream({.name = "out", .type = item, .to_host = true, .depth = 0});
  const Tensor weights = graph.constant(Random(6).tensor({DataType::float32, {128, 128}}, -1, 1));
  graph.program("main", [&] {
    const Directed block = on_io_tiles(graph);
    repeat(graph, items, {}, [&](const Tensors&) {
      Tensor x = graph.host_load(in);
      for (int layer = 0; layer < 4; ++layer) x = clamp(matmul(x, weights), -3, 3);
      graph.host_store(out, x);
      return Tensors{};
    });
  });
  std::vector<std::byte> results(data.bytes().size());
  const auto engine = engine_for(graph, small(), options);
  engine->connect("in", 0, ring_source(data.bytes()));
  engine->connect("out", 0, ring_sink(results));
  return {engine->run(), results};
}

TEST(IoTiles, HideTransfersBehindComputing) {
  const auto plain = stream_through({});
  const auto overlapped = stream_through({.io_tiles = 4});
  const auto unmoved = stream_through({.optimisations = {.overlap_transfers = false}, .io_tiles = 4});
  EXPECT_TRUE(overlapped.second == plain.second && unmoved.second == plain.second);
  EXPECT_LT(overlapped.first.total().value, plain.first.total().value * 4 / 5);
  EXPECT_LT(overlapped.first.total(), unmoved.first.total());
}

TEST(IoTiles, LoadARemoteRowWhileTheOthersCompute) {
  const auto cycles = [](uint32_t io_tiles) {
    const Formula formula = [](const Tensors& x) {
      Graph& graph = x[0].graph();
      const RemoteBuffer buffer =
          graph.remote_buffer_holding("rows", HostTensor::filled({DataType::float32, {1, 128, 128}}, 2));
      const Directed block = on_io_tiles(graph);
      const Tensor early = remote_load(buffer);
      return Tensors{reduce(matmul(x[0], x[0]) + early, ScalarOp::max, {0, 1})};
    };
    const Machine slow = machine_named("small", {"streaming_memory.latency=10 us", "chip.tiles=64"});
    const auto result =
        run_formula(slow, {HostTensor::filled({DataType::float32, {128, 128}}, 1)}, formula, {.io_tiles = io_tiles});
    EXPECT_EQ(result.outputs[0].real(0), 130);
    return result.counters.total();
  };
  EXPECT_LT(cycles(16), cycles(0));
}

TEST(Splitting, DoesInPartsWhatDoesNotFit) {
  // Plans that cut the work over 64 tiles copy each operand about eight times.
  const Machine tight = machine_named("small", {"chip.tiles=64", "tile.memory=160 KiB"});
  Random random(8);
  const auto check = [&](const HostTensors& inputs, const Formula& formula) {
    std::string text;
    const auto observer = [&](std::string_view stage, const std::string& listed) {
      text = stage == "plan" ? listed : text;
    };
    EXPECT_TRUE(matches(run_formula(tight, inputs, formula, {.observer = observer}).outputs[0],
                        run_formula(load_machine("mk2"), inputs, formula).outputs[0]));
    EXPECT_GT(count_of("a pass of", text), 1);
  };
  check({random.tensor({DataType::float32, {450, 470}}), random.tensor({DataType::float32, {470, 430}})},
        [](const Tensors& x) { return Tensors{matmul(x[0], x[1])}; });
  check({random.tensor({DataType::float32, {1, 120, 41, 40}}), random.tensor({DataType::float32, {130, 120, 3, 3}})},
        [](const Tensors& x) {
          return Tensors{convolution(x[0], x[1], {{1, 1}, {2, 1}, {1, 1}, {1, 1}}, 1)};
        });
}

TEST(Splitting, ScattersMoreUpdatesThanATileHolds) {
  const HostTensor places = Random(1).tensor({DataType::int32, {200'000}}, -5, 4);
  std::vector<double> counts(5);
  for (const int64_t place : places.integers()) ++counts[(place + 5) % 5];
  const auto result = run_formula(small(), {places}, [](const Tensors& x) {
    Graph& graph = x[0].graph();
    return Tensors{scatter(graph.filled({DataType::float32, {5}}, 0), x[0],
                           graph.filled({DataType::float32, x[0].shape()}, 1), 0, ScalarOp::add)};
  });
  EXPECT_TRUE(matches(result.outputs[0], floats({5}, counts)));
}

TEST(ScalingLong, TheWorkOfCompilingAChainGrowsWithItsLength) {
  const auto bytes = [](int layers) {
    const auto executable = compile_formula(load_machine("mk2"), {Random(0).fractions({32, 64})}, [&](Tensors x) {
      for (int i = 0; i < layers; ++i)
        x[0] = maximum(matmul(x[0], x[0].graph().constant(Random(i).fractions({64, 64}), std::to_string(i))), 0);
      return x;
    });
    size_t total = 0;
    for (const Blob& image : executable->tile_images) total += image.size();
    return total;
  };
  EXPECT_LT(bytes(1000), bytes(100) * 15);
}

TEST(Cache, ServesAgainWithOtherWeightsAndSaysWhyItMisses) {
  std::string log;
  CompileOptions options{.cache = scratch("cache"), .log = [&](const std::string& text) { log = text; }};
  const auto run = [&](double weight, int64_t size, double literal, const Machine& machine) {
    return run_formula(
               machine, {HostTensor::filled({DataType::float32, {size}}, 1)},
               [&](const Tensors& x) {
                 Graph& graph = x[0].graph();
                 const Tensor folded = square_root(graph.constant(HostTensor::filled(x[0].type(), weight), "weight"));
                 return Tensors{x[0] * folded + graph.constant(floats({1}, {weight}), "bias") +
                                graph.read(graph.variable("v", floats({}, {weight}))) + literal};
               },
               options)
        .outputs[0]
        .real(0);
  };
  EXPECT_EQ(run(4, 500, 1, small()), 11);
  EXPECT_EQ(log, "cache miss: there are no entries");
  EXPECT_EQ(run(9, 500, 1, small()), 22);
  EXPECT_EQ(log, "cache hit");

  const std::filesystem::path entry = *std::filesystem::directory_iterator(options.cache);
  std::filesystem::resize_file(entry, std::filesystem::file_size(entry) - 1);
  EXPECT_EQ(run(9, 500, 1, small()), 22);
  EXPECT_THAT(log, Says("cache miss", "truncated"));

  EXPECT_EQ(run(9, 500, 2, small()), 23);
  EXPECT_THAT(log, testing::EndsWith("differs in the shapes or literals"));
  run(9, 501, 1, small());
  EXPECT_THAT(log, testing::EndsWith("differs in the shapes or literals"));
  run(9, 500, 1, machine_named("small", {"chip.tiles=4"}));
  EXPECT_THAT(log, testing::EndsWith("differs in the machine"));
  options.float_traps = isa::float_invalid;
  run(9, 500, 1, small());
  EXPECT_THAT(log, testing::EndsWith("differs in the options"));
  options.cache = scratch_file("not a folder", "");
  EXPECT_EQ(run(9, 500, 1, small()), 22);
  EXPECT_THAT(log, Says("not cached"));
}

}  // namespace

}  // namespace ipusim::test
