// The passes that prepare a layer for fusion: align_with_producers, mix_precisions, merge_products, hoist_invariants.

#include <cmath>

#include "compiler/graph/placement.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/products.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

/// A transpose, or a reshape that deals the prime factors of the extents out afresh.
Tensor rearranged_at_random(Random& random, Tensor x) {
  if (random.between(0, 1) == 0) {
    const int64_t last = std::ssize(x.shape()) - 1;
    const int64_t from = random.between(0, last);
    return move_axis(x, from, random.between(0, last));
  }
  Shape shape(random.between(1, 4), 1);
  int64_t left = x.elements();
  for (int64_t factor = 2; left > 1; ++factor) {
    for (; left % factor == 0; left /= factor) shape[random.between(0, std::ssize(shape) - 1)] *= factor;
  }
  return reshape(x, shape);
}

/// Views, reductions and broadcast arithmetic after a product, on whole numbers that float16 holds exactly.
Tensor random_chain(Random random, const Tensors& inputs) {
  Tensor x = matmul(inputs[0], inputs[1]);
  for (int step = 0; step < 6; ++step) {
    for (int64_t views = random.between(0, 2); views > 0; --views) x = rearranged_at_random(random, x);
    Shape shape = x.shape();
    Shape axes;
    for (const int64_t axis : all_axes(x.rank())) {
      if (random.between(0, 1) == 0) continue;
      axes.push_back(axis);
      shape[axis] = 1;
    }
    const Tensor operand = reshape(slice(inputs[2], 0, 0, element_count(shape)), shape);
    switch (random.between(0, 3)) {
      case 0: x = x + operand; break;
      case 1: x = cast(widened(x) * widened(operand) + 1, x.dtype()); break;
      case 2: x = x - reduce(x, ScalarOp::max, axes); break;
      default: x = x + broadcast_to(operand, x.shape()) * 2;
    }
  }
  return x;
}

TEST(Alignment, ChangesNoValueOfRandomChains) {
  const Machine machine = load_machine("small");
  for (uint32_t seed = 0; seed < 10; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    const HostTensors inputs = {random.tensor({DataType::float16, {2, 6, 3}}, -2, 2),
                                random.tensor({DataType::float16, {2, 3, 10}}, -2, 2),
                                random.tensor({DataType::float16, {120}}, -1, 1)};
    const Formula formula = [&](const Tensors& x) {
      Tensors chains;
      for (uint32_t chain = 0; chain < 12; ++chain) chains.push_back(random_chain(Random(seed * 100 + chain), x));
      return chains;
    };
    const auto fused = run_formula(machine, inputs, formula);
    const auto plain = run_formula(machine, inputs, formula, {.optimisations = {.fuse_elementwise = false}});
    for (size_t chain = 0; chain < plain.outputs.size(); ++chain)
      EXPECT_TRUE(matches(fused.outputs[chain], plain.outputs[chain])) << "chain " << chain;
  }
}

TEST(Alignment, PutsBiasResidualAndActivationInOneNodeOfTheProductsShape) {
  Random random(1);
  const HostTensors inputs = {random.tensor({DataType::float16, {2, 8, 5, 5}}),
                              random.tensor({DataType::float16, {8, 4, 3, 3}}),
                              random.tensor({DataType::float16, {8, 1, 1}})};
  const std::string text = listing("fuse_elementwise", inputs, [](const Tensors& x) {
    const Directed half(x[0].graph(), &Directives::half_partials, true);
    const Tensor sums = convolution_sums(x[0], x[1], {{1, 1}, {1, 1}, {1, 1}, {1, 1}}, 2);
    return Tensors{maximum(flatten(cast(sums + widened(x[2]), DataType::float16) + x[0]), 0)};
  });
  EXPECT_EQ(count_of("= elementwise", text), 1) << text;
  EXPECT_EQ(count_of("[add add max]", text), 1) << text;
  EXPECT_EQ(count_of("float16 2x2x5x5x4", text.substr(text.find("[add add max]"), 50)), 1) << text;
  EXPECT_EQ(count_of("float32", text), 0) << text;
}

TEST(Alignment, KeepsAMaskSmallAndDropsOneThatHidesNothing) {
  const HostTensors inputs = {Random(1).fractions({4, 9, 7}), Random(2).tensor({DataType::boolean, {4, 1, 7}}, 0, 1)};
  const std::string text = listing("fuse_elementwise", inputs, [](const Tensors& x) {
    Graph& graph = x[0].graph();
    const Tensor everywhere = less_equal(0, positions(graph, x[0].shape(), 1));
    const Tensor mask = select(logical_and(everywhere, x[1]), graph.filled({DataType::float32, {}}, 0), -HUGE_VAL);
    return Tensors{select(everywhere, x[0] * x[0], 5) + mask};
  });
  EXPECT_THAT(text, testing::ContainsRegex("\\[select\\]\\([0-9, ]*\\): float32 4x1x7"));
  EXPECT_EQ(count_of("[mul add]", text), 1) << text;
  EXPECT_EQ(count_of("= elementwise", text), 2) << text;
}

TEST(MergeProducts, JoinsLikeProjectionsWhoseWeightsCanStillBeReplaced) {
  Random random(3);
  const HostTensor input = random.tensor({DataType::float16, {2, 3, 8}});
  std::map<std::string, HostTensor> weights;
  const Shape features = {4, 6, 2};
  for (size_t i = 0; i < features.size(); ++i) {
    weights["w" + std::to_string(i)] = random.tensor({DataType::float16, {features[i], 8}});
    weights["b" + std::to_string(i)] = random.tensor({DataType::float16, {features[i]}});
  }
  Graph graph;
  graph.program("main", [&] {
    const Tensor x = graph.constant(input, "x");
    for (const std::string i : {"0", "1", "2"}) {
      const Tensor w =
          i == "1" ? graph.read(graph.variable("w1", weights["w1"])) : graph.constant(weights["w" + i], "w" + i);
      const Tensor sums = matmul_sums(x, transpose(w, {1, 0})) + widened(graph.constant(weights["b" + i], "b" + i));
      const Tensor y = cast(sums, DataType::float16);
      graph.assign(graph.variable("y" + i, HostTensor::filled(y.type(), 0)), y);
    }
  });
  std::string text;
  const auto observer = [&](std::string_view stage, const std::string& listed) {
    if (stage == "merge_products") text = listed;
  };
  const auto engine = engine_for(graph, load_machine("small"), {.observer = observer});
  EXPECT_EQ(count_of("= contraction", text), 1) << text;
  EXPECT_EQ(count_of("= elementwise", text), 1) << text;

  for (const std::string name : {"w1", "w2", "b0"})
    engine->write_tensor(name, weights[name] = random.tensor(weights[name].type()));
  engine->run();
  for (size_t part = 0; part < features.size(); ++part) {
    const std::string i = std::to_string(part);
    const HostTensor expected = tabulate({DataType::float16, {2, 3, features[part]}}, [&](const Shape& place) {
      double sum = at(weights["b" + i], {place[2]});
      for (int64_t k = 0; k < 8; ++k) sum += at(input, {place[0], place[1], k}) * at(weights["w" + i], {place[2], k});
      return sum;
    });
    EXPECT_TRUE(matches(engine->read_tensor("y" + i), expected)) << "part " << i;
  }
}

TEST(HoistInvariants, MovesAScaleOutOfALoopUnlessTheProgramChangesItsSource) {
  for (const bool changes : {false, true}) {
    Graph graph;
    const Variable square = graph.variable("square", floats({2}, {4, 9}));
    const Variable total = graph.variable("total", floats({2, 2}, {1, 1, 1, 1}));
    graph.program("main", [&] {
      repeat(graph, 2, {}, [&](const Tensors&) {
        graph.assign(total, graph.read(total) * square_root(graph.read(square)));
        if (changes) graph.assign(square, graph.read(square) * 4);
        return Tensors{};
      });
    });
    std::string text;
    const auto observer = [&](std::string_view stage, const std::string& listed) {
      if (stage == "hoist_invariants") text = listed;
    };
    const auto engine = engine_for(graph, load_machine("small"), {.observer = observer});
    EXPECT_EQ(text.find("[sqrt]") < text.find("[repeat 2]"), !changes) << text;
    engine->write_tensor("square", floats({2}, {16, 25}));
    engine->run();
    const double growth = changes ? 2 : 1;
    EXPECT_TRUE(
        matches(engine->read_tensor("total"), floats({2, 2}, {16 * growth, 25 * growth, 16 * growth, 25 * growth})));
  }
}

TEST(HoistInvariants, MovesNothingBeforeTheSeedOfStochasticRounding) {
  const HostTensor input = HostTensor::filled({DataType::float16, {8, 8}}, 1);
  const auto formula = [](const Tensors& x) {
    const Variable square = x[0].graph().variable("square", HostTensor::filled({DataType::float16, {8}}, 2));
    return Tensors{x[0] * square_root(x[0].graph().read(square))};
  };
  const std::string text = listing("hoist_invariants", {input}, formula, {.stochastic_rounding = true});
  EXPECT_LT(text.find("= seed"), text.find("[sqrt]")) << text;
}

}  // namespace
}  // namespace ipusim::test
