#include "compiler/gradient/gradients.hpp"

#include "compiler/graph/placement.hpp"
#include "compiler/graph/strides.hpp"
#include "compiler/ops/calls.hpp"
#include "compiler/ops/collectives.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/norms.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/ops/random.hpp"
#include "compiler/ops/scans.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

using Function = std::function<Tensor(const Tensors&)>;

/// Distinct values, about 0.03 apart and none near 0 or 1, so that a small step crosses no kink.
HostTensor spaced(const Shape& shape, Random& random, double offset) {
  std::vector<double> values(element_count(shape));
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = (i % 2 == 0 ? 1 : -1) * (0.11 + offset + 0.029 * static_cast<double>(i % 64));
    std::swap(values[i], values[random.between(0, i)]);
  }
  return floats(shape, values);
}

/// Compares the gradient of a weighted sum of the result with central differences of it, on the device.
void check(const std::vector<Shape>& shapes, const Function& function, const GradientOptions& options = {},
           uint32_t replicas = 1) {
  Random random(7);
  Graph graph(replicas);
  HostTensors inputs;
  HostTensor weights;
  graph.program("main", [&] {
    Tensors x;
    for (Shape shape : shapes) {
      x.push_back(graph.host_load(graph.stream({std::to_string(x.size()), {DataType::float32, shape}})));
      if (replicas > 1) shape[0] *= replicas;
      inputs.push_back(spaced(shape, random, 0.009 * static_cast<double>(x.size())));
    }
    const Tensor y = flatten(function(x));
    weights = random.fractions({replicas * y.elements()});
    const Tensor weighted = y * graph.host_load(graph.stream({std::to_string(x.size()), y.type()}));
    Tensors outputs = gradients(reduce(weighted, ScalarOp::add, {0}), x, options);
    outputs.push_back(weighted);
    for (size_t i = 0; i < outputs.size(); ++i)
      graph.host_store(graph.stream({std::to_string(i), outputs[i].type(), true}), outputs[i]);
  });
  inputs.push_back(weights);
  const Machine machine = machine_named("small", {"chips=4"});
  ModelSession session(std::make_shared<Executable>(compile(graph, machine)), device_for(machine));
  const HostTensors found = session.run(numbered(inputs)).outputs;

  constexpr double step = 0x1p-8;
  for (size_t input = 0; input < shapes.size(); ++input) {
    const auto loss = [&](const Shape& moved, double by) {
      HostTensors changed = inputs;
      changed[input] =
          tabulate(inputs[input].type(), [&](const Shape& i) { return at(inputs[input], i) + (i == moved ? by : 0); });
      const std::vector<double> terms = session.run(numbered(changed)).outputs.back().reals();
      return std::accumulate(terms.begin(), terms.end(), 0.0);
    };
    const HostTensor expected =
        tabulate(inputs[input].type(), [&](const Shape& i) { return (loss(i, step) - loss(i, -step)) / (2 * step); });
    EXPECT_TRUE(matches(found[input], expected, 3e-3)) << "input " << input;
  }
}

Tensor indices(Graph& graph, const std::vector<int64_t>& values) {
  // Through a variable, so that they are not known when compiling.
  const HostTensor list = HostTensor::from_integers({DataType::int32, {std::ssize(values)}}, values);
  return graph.read(graph.variable("indices " + std::to_string(graph.fresh_number()), list));
}

TEST(Gradients, OfElementwiseOperations) {
  for (const ScalarOp op : {ScalarOp::neg, ScalarOp::abs, ScalarOp::exp, ScalarOp::tanh, ScalarOp::cast}) {
    check({{7}}, [&](const Tensors& x) { return apply(op, {x[0]}); });
  }
  for (const ScalarOp op : {ScalarOp::add, ScalarOp::sub, ScalarOp::mul, ScalarOp::div, ScalarOp::min, ScalarOp::max}) {
    check({{3, 4}, {4}}, [&](const Tensors& x) { return apply(op, {x[0], x[1]}); });
  }
  check({{5}, {5}, {}},
        [](const Tensors& x) { return multiply_add(x[0], x[1], x[2]) + apply(ScalarOp::floor, {x[0]}); });
  check({{5}, {5}},
        [](const Tensors& x) { return select(less(x[0], 0), square_root(absolute(x[0])), logarithm(x[1] * x[1])); });
}

TEST(Gradients, OfFunctions) {
  for (const auto function : {error_function, sigmoid, softplus, gelu, sign, sine, cosine}) {
    check({{12}}, [&](const Tensors& x) { return function(x[0] * 9) * 0.1; });
  }
  check({{6}, {6}}, [](const Tensors& x) { return power(absolute(x[0]) + 0.5, x[1]); });
  check({{4}, {}}, [](const Tensors& x) { return truncated_remainder(x[0] + 3, x[1] + 1); });
  check({{3, 5}}, [](const Tensors& x) {
    return softmax(x[0], {1}) + log_softmax(x[0], {0}) + standardize(x[0], {1}, 1e-5).value;
  });
  check({{2, 7}}, [](const Tensors& x) { return cumulative_sum(x[0], 1); });
}

TEST(Gradients, StayFiniteWhereAnApproximationOverflows) {
  const auto result = run_formula(load_machine("small"), {floats({3}, {-200, 0, 200})}, [](const Tensors& x) {
    return gradients(reduce(sigmoid(x[0]) + softplus(x[0]), ScalarOp::add, {0}), x);
  });
  EXPECT_TRUE(matches(result.outputs[0], floats({3}, {0, 0.75, 1}), 1e-6));
}

TEST(Gradients, OfReductions) {
  for (const ScalarOp op : {ScalarOp::add, ScalarOp::mul, ScalarOp::min, ScalarOp::max}) {
    check({{2, 3, 2}}, [&](const Tensors& x) { return reduce(x[0] * 3, op, {0, 2}); });
  }
  const auto result =
      run_formula(load_machine("small"), {floats({3, 3}, {2, 0, 3, 0, 0, 5, 4, 4, 1})}, [](const Tensors& x) {
        const auto slope = [&](ScalarOp op) {
          return gradients(reduce(reduce(x[0], op, {1}), ScalarOp::add, {0}), x)[0];
        };
        return Tensors{slope(ScalarOp::mul), slope(ScalarOp::max)};
      });
  EXPECT_TRUE(matches(result.outputs[0], floats({3, 3}, {0, 6, 0, 0, 0, 0, 4, 4, 16})));
  EXPECT_TRUE(matches(result.outputs[1], floats({3, 3}, {0, 0, 1, 0, 0, 1, 0.5, 0.5, 0})));
}

TEST(Gradients, OfAnyStridedViewAreItsExactTranspose) {
  Random random(3);
  for (int trial = 0; trial < 150; ++trial) {
    Shape shape;
    Shape strides;
    int64_t offset = random.between(0, 9);
    int64_t size = offset + random.between(1, 9);
    for (int64_t axes = random.between(0, 4); axes > 0; --axes) {
      const int64_t reach = (shape.emplace_back(random.between(1, 6)) - 1) *
                            strides.emplace_back(random.among({0, 1, 1, 2, 3, -1, -4, 7, 12, 40}));
      offset -= std::min<int64_t>(reach, 0);
      size += std::abs(reach);
    }
    const HostTensor given = random.tensor({DataType::float32, shape});
    std::vector<double> expected(size);
    tabulate(given.type(), [&](const Shape& i) { return expected[offset + offset_of(i, strides)] += at(given, i); });
    const auto result = run_formula(load_machine("small"), {floats({size}, expected), given}, [&](const Tensors& x) {
      return gradients({strided(x[0], shape, offset, strides)}, {x[1]}, {x[0]});
    });
    ASSERT_TRUE(matches(result.outputs[0], floats({size}, expected))) << trial;
  }
}

TEST(Gradients, OfProductsAndPools) {
  check({{2, 3, 4}, {4, 5}}, [](const Tensors& x) { return matmul(x[0], x[1]); });
  check({{2, 1, 3, 2}, {3, 2, 2}}, [](const Tensors& x) { return matmul(x[0], x[1]); });
  check({{2, 4, 5, 4}, {2, 2, 2, 3}}, [](const Tensors& x) {
    return convolution(x[0], x[1], {{2, 1}, {1, 2}, {1, 0}, {0, 2}}, 2);
  });
  check({{1, 2, 9}, {3, 2, 1}}, [](const Tensors& x) { return convolution(x[0], x[1], {{3}, {1}, {0}, {0}}, 1); });
  check({{1, 2, 4}, {2, 3, 3}}, [](const Tensors& x) {
    return transposed_convolution(x[0], x[1], {{2}, {1}, {1}, {0}}, 1);
  });
  check({{2, 5, 6}}, [](const Tensors& x) {
    return reduce(windows(x[0], {3, 2}, {2, 1}, {1, 2}), ScalarOp::max, {3, 4});
  });
  check({{2, 3}, {2, 2}}, [](const Tensors& x) { return concat({x[0], x[1], x[0]}, 1); });
}

TEST(Gradients, OfIndexing) {
  check({{3, 5}}, [](const Tensors& x) { return gather(x[0], indices(x[0].graph(), {4, -1, 0, 2}), 1); });
  for (const ScalarOp op : {ScalarOp::cast, ScalarOp::add, ScalarOp::mul, ScalarOp::min, ScalarOp::max}) {
    check({{4, 2}, {3, 2}}, [&](const Tensors& x) {
      return scatter(x[0], indices(x[0].graph(), {3, 1, -1}), x[1], 0, op);
    });
  }
  check({{4, 5}, {2, 2}}, [](const Tensors& x) {
    return dynamic_slice(dynamic_update(x[0], indices(x[0].graph(), {1, 3}), x[1], {0, 1}), indices(x[0].graph(), {2}),
                         {1}, {3});
  });
}

TEST(Gradients, OfCollectives) {
  for (const auto algorithm : {CollectiveAlgorithm::direct, CollectiveAlgorithm::ring}) {
    for (const auto op : {CollectiveOperator::add, CollectiveOperator::max, CollectiveOperator::mul}) {
      check(
          {{5}}, [&](const Tensors& x) { return replicated_all_reduce(x[0] * 3, op, {}, algorithm); }, {}, 3);
    }
  }
  check(
      {{4}},
      [](const Tensors& x) {
        return replicated_permute(replicated_all_to_all(x[0]), {{0, 1}, {1, 2}, {2, 0}});
      },
      {}, 4);
}

Tensor called_layers(const Tensors& x) {
  Graph& graph = x[0].graph();
  const Graph& layer = define_function(graph, "layer", {x[0].type(), x[1].type()}, [](Graph& inner, const Tensors& y) {
    const Tensor product = matmul(y[0], transpose(y[1], {1, 0})) + inner.constant(floats({3}, {1, 0, -1}), "bias");
    return Tensors{apply(ScalarOp::tanh, {product}), less(product, 0), product};
  });
  const Graph& block = define_function(graph, "block", {x[0].type(), x[1].type()}, [&](Graph& inner, const Tensors& y) {
    const Tensors first = call(inner, layer, y);
    return Tensors{call(inner, layer, {first[0], y[1]})[0] * select(first[1], first[2], y[0])};
  });
  return call(graph, block, {call(graph, block, x)[0], x[1]})[0];
}

TEST(Gradients, PassThroughNestedCalls) {
  for (const bool recompute : {false, true}) check({{2, 3}, {3, 3}}, called_layers, {recompute});
  const std::string text =
      listing("link_calls", {floats({2, 3}, {1, 2, 3, 4, 5, 6}), Random(1).fractions({3, 3})}, [](const Tensors& x) {
        return gradients(mean(called_layers(x), {0, 1}), x);
      });
  // One in the layer, and two in each of its gradients: for one result, and for two.
  EXPECT_EQ(count_of("= contraction", text), 5);
}

TEST(Gradients, FollowTheirOperationsFromChipToChip) {
  check({{2, 3}, {3, 3}},
        [](const Tensors& x) {
          Tensor y = x[0];
          for (const int chip : {1, 3, 0, 2}) {
            const Directed there = on_chip(y.graph(), chip);
            y = gelu(matmul(y, x[1])) + x[0];
          }
          return y;
        },
        {true});
}

TEST(Recomputation, SavesMemoryAndChangesOnlyTheOrderOfSums) {
  const HostTensors inputs = {Random(1).fractions({256, 64}), Random(2).fractions({64, 64})};
  const auto deep = [](bool recompute, bool marked) -> Formula {
    return [=](const Tensors& x) {
      Tensor y = x[0];
      for (int layer = 1; layer <= 36; ++layer) {
        y = dropout(apply(ScalarOp::tanh, {matmul(y, x[1]) * 0.3}), 0.1);
        if (marked && layer % 6 == 0) y = recomputation_checkpoint(y);
      }
      return gradients(mean(y, {0, 1}), {x[1]}, {recompute});
    };
  };
  const Machine small = load_machine("small");
  const auto plain = run_formula(small, inputs, deep(false, false));
  for (const bool marked : {false, true}) {
    EXPECT_TRUE(matches(run_formula(small, inputs, deep(true, marked)).outputs[0], plain.outputs[0], 1e-6));
    EXPECT_LT(compile_formula(small, inputs, deep(true, marked))->max_tile_bytes,
              compile_formula(small, inputs, deep(false, false))->max_tile_bytes * 7 / 10);
    EXPECT_THAT(listing("simplify", inputs, deep(true, marked)), Says(" again "));
  }
}

TEST(Gradients, ForAViewAreThoseOfTheElementsThatItShows) {
  const auto result = run_formula(
      load_machine("small"), {floats({4}, {0, 0, 0, 0}), floats({2, 2}, {1, 2, 3, 4})}, [](const Tensors& x) {
        const Tensor square = reshape(x[0], {2, 2});
        const Tensor product = matmul(square, x[1]);
        const Tensor zeros = x[0].graph().filled(square.type(), 0);
        const Tensor bias = distinct(zeros);
        const Tensor loss = reduce(transpose(product, {1, 0}) * x[1] + bias, ScalarOp::add, {0, 1});
        EXPECT_THAT(error_of([&] { gradients(loss, {zeros}); }), Says("repeats its elements"));
        return gradients(loss, {square, product, bias});
      });
  EXPECT_TRUE(matches(result.outputs[0], floats({2, 2}, {7, 15, 10, 22})));
  EXPECT_TRUE(matches(result.outputs[1], floats({2, 2}, {1, 3, 2, 4})));
  EXPECT_TRUE(matches(result.outputs[2], floats({2, 2}, {1, 1, 1, 1})));
}

TEST(Gradients, LeaveAFunctionAsItWasAndAreRefusedThroughItsVariables) {
  compile_formula(load_machine("small"), {floats({1}, {3})}, [](const Tensors& x) {
    Graph& graph = x[0].graph();
    const Variable kept = graph.variable("kept", floats({1}, {0}));
    const Graph& noting = define_function(graph, "noting", {x[0].type()}, [&](Graph& inner, const Tensors& y) {
      inner.assign(kept, inner.read(kept) + y[0]);
      return Tensors{exponential(y[0]) * y[0]};
    });
    const Graph& recalling = define_function(graph, "recalling", {},
                                             [&](Graph& inner, const Tensors&) { return Tensors{inner.read(kept)}; });
    const Tensors found = gradients(call(graph, noting, x)[0], x);
    EXPECT_EQ(call(graph, noting, x).size(), 1);
    for (const Tensor& loss : {graph.read(kept), call(graph, recalling, {})[0]})
      EXPECT_THAT(error_of([&] { gradients(loss, x); }), Says("no gradient passes"));
    return found;
  });
}

TEST(Gradients, AreZeroPastADetachAndRefusedThroughALoop) {
  const HostTensors inputs = {floats({1}, {3})};
  const auto of = [&](const Function& function) {
    return run_formula(load_machine("small"), inputs, [&](const Tensors& x) { return gradients(function(x), x); })
        .outputs[0]
        .real(0);
  };
  EXPECT_EQ(of([](const Tensors& x) { return x[0] * detach(x[0]); }), 3);
  EXPECT_EQ(of([](const Tensors& x) { return detach(x[0]) + 1; }), 0);
  EXPECT_EQ(of([](const Tensors& x) { return cast(cast(x[0], DataType::float16) * 2, DataType::float32); }), 2);
  EXPECT_THAT(error_of([&] {
                of([](const Tensors& x) {
                  return repeat(x[0].graph(), 2, x, [](const Tensors& v) { return Tensors{v[0] * 2}; })[0];
                });
              }),
              Says("no gradient passes through a loop"));
}

}  // namespace

}  // namespace ipusim::test
