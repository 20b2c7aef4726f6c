#include "compiler/graph/placement.hpp"
#include "compiler/ops/calls.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/ops/random.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

/// Its chip holds 2 MiB.
Machine little() { return machine_named("small", {"tile.memory=128 KiB"}); }

void check_both_ways(const HostTensors& inputs, const Formula& formula) {
  const HostTensor expected = run_formula(load_machine("mk2"), inputs, formula).outputs[0];
  EXPECT_THAT(error_of([&] { compile_formula(little(), inputs, formula); }), Says("of its 128 KiB"));
  EXPECT_TRUE(matches(run_formula(little(), inputs, formula, {.remote_weights = true}).outputs[0], expected));
  for (const uint32_t chips : {CompileOptions::fewest_chips, 5U}) {
    EXPECT_TRUE(matches(run_formula(little(), inputs, formula, {.shard_over = chips}).outputs[0], expected));
    EXPECT_THAT(compile_formula(little(), inputs, formula, {.shard_over = chips})->chips,
                testing::AllOf(testing::Ge(std::max(chips, 3U)), testing::Le(5)));
  }
}

Tensor weight(Graph& graph, const Shape& shape, uint32_t seed) {
  return graph.constant(Random(seed).tensor({DataType::float32, shape}, -1, 1), "weight " + std::to_string(seed));
}

TEST(TwiceAChipsWeights, InManyLayers) {
  check_both_ways({Random(0).tensor({DataType::float32, {3, 256}})}, [](const Tensors& x) {
    Tensor y = x[0];
    for (uint32_t layer = 0; layer < 16; ++layer)
      y = clamp(matmul(y, weight(y.graph(), {256, 256}, layer)), -3, 3) + x[0];
    return Tensors{y};
  });
}

TEST(TwiceAChipsWeights, InOneMatrix) {
  check_both_ways({Random(0).tensor({DataType::float32, {2, 1024}})}, [](const Tensors& x) {
    return Tensors{matmul(x[0], transpose(weight(x[0].graph(), {1024, 1024}, 1), {1, 0}))};
  });
}

TEST(TwiceAChipsWeights, OnTheLeftAndWithinALoop) {
  check_both_ways({Random(0).tensor({DataType::float32, {1024, 1}})}, [](const Tensors& x) {
    Graph& graph = x[0].graph();
    return repeat(graph, 2, x, [&](const Tensors& v) {
      return Tensors{clamp(matmul(weight(graph, {1024, 1024}, 1), v[0]), -3, 3)};
    });
  });
}

TEST(TwiceAChipsWeights, InATable) {
  check_both_ways({HostTensor::from_integers({DataType::int32, {4}}, std::array<int64_t, 4>{4095, 0, -2, 2000})},
                  [](const Tensors& x) {
                    return Tensors{gather(weight(x[0].graph(), {4096, 256}, 1), x[0])};
                  });
}

TEST(Sharding, AWeightOnTwoChipsIsReplacedOnBothAndSurvivesSaving) {
  const auto compiled = compile_formula(load_machine("small"), {floats({2, 2}, {1, 0, 0, 1})}, [](const Tensors& x) {
    const Tensor shared = weight(x[0].graph(), {2, 2}, 1);
    const Tensor first = matmul(x[0], shared);
    return Tensors{copy_to_chip(first, 1) + transpose(shared, {1, 0})};
  });
  save_executable(*compiled, scratch("two.ipux"));
  ModelSession session(std::make_shared<Executable>(load_executable(scratch("two.ipux"))),
                       device_for(machine_named("small", {"chips=2"})));
  session.engine().write_tensor("weight 1", floats({2, 2}, {1, 2, 3, 4}));
  EXPECT_TRUE(matches(session.run(numbered({floats({2, 2}, {1, 0, 0, 1})})).outputs[0], floats({2, 2}, {2, 5, 5, 8})));
  EXPECT_THAT(error_of([&] { Engine(compiled, device_for(machine_named("small", {"chips=1"}))); }),
              Says("needs 2 chips"));
}

TEST(Pipeline, GivesEachItemItsOwnResultAtAnyLength) {
  for (const int64_t count : {0, 1, 2, 9}) {
    Graph graph;
    const TensorType item{DataType::int32, {1}};
    const Stream in = graph.stream({"in", item});
    const Stream out = graph.stream({"out", item, true});
    graph.program("main", [&] {
      pipeline(graph, count, [&] {
        const Tensor x = graph.host_load(in);
        Tensor y = x;
        for (const int chip : {1, 2, 3, 1}) {
          const Directed there = on_chip(graph, chip);
          y = repeat(graph, 2, {y}, [&](const Tensors& v) { return Tensors{v[0] * 2 + x}; })[0];
        }
        graph.host_store(out, y);
      });
    });
    std::vector<int32_t> items = {1, 2, 3, 4, 5, 6, 7, 8, 9};
    std::vector<int32_t> results(items.size());
    const auto engine = engine_for(graph);
    engine->connect("in", 0, ring_source(std::as_bytes(std::span(items))));
    engine->connect("out", 0, ring_sink(std::as_writable_bytes(std::span(results))));
    engine->run();
    for (int64_t i = 0; i < std::ssize(items); ++i) EXPECT_EQ(results[i], i < count ? 511 * items[i] : 0) << count;
  }
}

TEST(Pipeline, SharesAVariableAndARandomFunctionBetweenItsChips) {
  Graph graph;
  const TensorType type{DataType::float32, {500}};
  const Variable shared = graph.variable("shared", HostTensor::filled(type, 3));
  const Variable total = graph.variable("total", HostTensor::filled(type, 0));
  const Graph& layer =
      define_function(graph, "layer", {type}, [](Graph&, const Tensors& x) { return Tensors{dropout(x[0], 0.5)}; });
  graph.program("main", [&] {
    pipeline(graph, 4, [&] {
      const Tensor w = graph.read(shared);
      Tensor y = w;
      for (const int chip : {0, 1, 2}) {
        const Directed there = on_chip(graph, chip);
        y = call(graph, layer, {y + w})[0];
        if (chip == 2) graph.assign(total, graph.read(total) + y);
      }
    });
  });
  const auto run = [&](bool pipelined) {
    const auto engine = engine_for(graph, load_machine("small"), {.optimisations = {.pipeline_loops = pipelined}});
    engine->run();
    return engine->read_tensor("total");
  };
  EXPECT_TRUE(matches(run(true), run(false)));
  EXPECT_THAT(run(true).reals(), testing::Contains(66));
}

TEST(Pipeline, RefusesAPassThatNeedsALaterStageOfTheOneBefore) {
  Graph graph;
  const Variable state = graph.variable("state", floats({}, {1}));
  graph.program("main",
                [&] { pipeline(graph, 4, [&] { graph.assign(state, copy_to_chip(graph.read(state) + 1, 1) * 2); }); });
  EXPECT_THAT(error_of([&] { compile(graph, load_machine("small")); }), Says("cannot be a pipeline", "earlier stage"));
}

}  // namespace

}  // namespace ipusim::test
