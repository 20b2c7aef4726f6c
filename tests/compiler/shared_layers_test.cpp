#include "compiler/gradient/gradients.hpp"
#include "compiler/graph/placement.hpp"
#include "compiler/ops/calls.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/ops/random.hpp"
#include "compiler/ops/remote.hpp"
#include "compiler/passes/repeats.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

constexpr int64_t layer_rows = 12;
constexpr int64_t layer_width = 24;

const Machine& narrow_tiles() {
  static const Machine machine = machine_named("small", {"tile.memory=128 KiB", "chips=2"});
  return machine;
}

/// Declares a variable that nothing uses and that would fill most of a chip, so that memory is short.
void crowd(Graph& graph) { graph.variable("ballast", HostTensor::filled({DataType::float32, {16, 112, 256}}, 0)); }

HostTensor layer_input(Random& random) { return random.tensor({DataType::float32, {layer_rows, layer_width}}); }

/// A tensor of a graph, with the value that plain arithmetic on the host gives it.
struct Checked {
  Tensor tensor;
  HostTensor value;
};

HostTensor clamped(const std::function<double(int64_t row, int64_t column)>& element) {
  return tabulate({DataType::float32, {layer_rows, layer_width}},
                  [&](const Shape& index) { return std::clamp(element(index[0], index[1]), -4.0, 4.0); });
}

/// Stacks of layers whose operations are chosen at random, and which differ in the ways that real networks do.
class RandomStack {
 public:
  RandomStack(Graph& graph, uint32_t seed) : graph_(graph), random_(seed), variables_(seed % 2 == 0) {
    for (int64_t step = random_.between(4, 7); step > 0; --step) recipe_.push_back(random_.between(0, 1 << 20));
  }

  /// Returns the last layer's output, and a few values from within the stack.
  std::vector<Checked> build(const Checked& input) {
    std::vector<Checked> outputs;
    std::vector<Checked> values = {input, input};
    const int64_t odd_layer = random_.between(-4, 4);
    for (int64_t layer = 0; layer < 12; ++layer) {
      graph_.set_label(fmt::format("layer {}", layer));
      values.erase(values.begin(), values.end() - 2);
      values.push_back(product(values.back(), false));
      for (size_t step = 0; step < recipe_.size(); ++step) {
        const int64_t choice = recipe_[step] + (layer == odd_layer && step == 1 ? 7 : 0);
        values.push_back(apply(choice % 6, values.back(), values[choice / 6 % values.size()], input));
        if (random_.between(0, 40) == 0) outputs.push_back(values.back());
      }
    }
    outputs.push_back(values.back());
    return outputs;
  }

 private:
  Checked weight(const Shape& shape) {
    const HostTensor value = random_.tensor({DataType::float32, shape}, -1, 1);
    const std::string name = fmt::format("weight {}", weights_++);
    return {variables_ ? graph_.read(graph_.variable(name, value)) : graph_.constant(value, name), value};
  }

  Checked product(const Checked& x, bool transposed) {
    const Checked w = weight({layer_width, layer_width});
    return {clamp(matmul(x.tensor, transposed ? transpose(w.tensor, {1, 0}) : w.tensor), -4, 4),
            clamped([&](int64_t row, int64_t column) {
              double sum = 0;
              for (int64_t k = 0; k < layer_width; ++k)
                sum += at(x.value, {row, k}) * at(w.value, transposed ? Shape{column, k} : Shape{k, column});
              return sum;
            })};
  }

  static Checked difference(const Checked& a, const Checked& b) {
    return {clamp(a.tensor - b.tensor * 2, -4, 4), clamped([&](int64_t row, int64_t column) {
              return at(a.value, {row, column}) - 2 * at(b.value, {row, column});
            })};
  }

  Checked apply(int64_t kind, const Checked& x, const Checked& earlier, const Checked& input) {
    if (kind == 0) return product(x, true);
    if (kind == 1) return difference(x, earlier);
    // Every layer works this mask out afresh, and `simplify` leaves only the first layer's.
    if (kind == 2) return difference(product(x, false), mask_of(input));
    if (kind == 3) {
      const Checked bias = weight({layer_width});
      return {clamp(x.tensor + bias.tensor, -4, 4), clamped([&](int64_t row, int64_t column) {
                return at(x.value, {row, column}) + at(bias.value, {column});
              })};
    }
    if (kind == 4) {
      const Checked upper = weight({1, layer_width});
      const Tensor shifted = concat({upper.tensor, slice(earlier.tensor, 0, 0, layer_rows - 1)}, 0);
      return difference(x, {shifted, clamped([&](int64_t row, int64_t column) {
                              return row == 0 ? at(upper.value, {0, column}) : at(earlier.value, {row - 1, column});
                            })});
    }
    return difference(product(earlier, false), x);
  }

  static Checked mask_of(const Checked& input) {
    return {minimum(absolute(input.tensor), 1), clamped([&](int64_t row, int64_t column) {
              return std::min(std::abs(at(input.value, {row, column})), 1.0);
            })};
  }

  Graph& graph_;
  Random random_;
  bool variables_;
  std::vector<int64_t> recipe_;
  int weights_ = 0;
};

/// Options that count the calls of shared layers and their functions.
struct SharingCounts {
  int calls = 0;
  int functions = 0;

  CompileOptions options() {
    return {.observer = [this](std::string_view stage, const std::string& text) {
      if (stage != "share_layers") return;
      calls = count_of("= invoke", text);
      functions = count_of("[function", text);
    }};
  }
};

TEST(SharedLayers, RandomStacksMatchPlainArithmetic) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    SCOPED_TRACE(seed);
    const HostTensor input = [&] {
      Random random(seed);
      return layer_input(random);
    }();
    HostTensors expected;
    const Formula formula = [&](const Tensors& x) {
      Graph& graph = x[0].graph();
      crowd(graph);
      const auto stack = [&](const Tensors& /*carried*/) {
        Tensors outputs;
        for (const Checked& output : RandomStack(graph, seed).build({x[0], input})) {
          outputs.push_back(output.tensor);
          expected.push_back(output.value);
        }
        return outputs;
      };
      if (seed % 3 != 0) return stack({});
      // In a loop, the first call must get its own weights back after the last.
      const Tensors last = repeat(graph, 2, x, [&](const Tensors& carried) { return Tensors{stack(carried).back()}; });
      expected = {expected.back()};
      return last;
    };
    SharingCounts counts;
    const HostTensors outputs = run_formula(narrow_tiles(), {input}, formula, counts.options()).outputs;
    EXPECT_GE(counts.calls, 2);
    for (size_t i = 0; i < outputs.size(); ++i) EXPECT_TRUE(matches(outputs[i], expected[i])) << i;
  }
}

/// Sixteen layers, each of which multiplies by a weight of ones and zeros and then does `rest`.
Formula plain_stack(const std::function<Tensor(Tensor x, int layer)>& rest, bool crowded = true) {
  return [=](const Tensors& inputs) {
    Tensor x = inputs[0];
    if (crowded) crowd(x.graph());
    const HostTensor identity = tabulate({DataType::float32, {layer_width, layer_width}},
                                         [](const Shape& index) { return index[0] == index[1] ? 1 : 0; });
    for (int layer = 0; layer < 16; ++layer) {
      x.graph().set_label(fmt::format("layer {}", layer));
      x = rest(matmul(x, x.graph().constant(identity, fmt::format("weight {}", layer))), layer);
    }
    return Tensors{x};
  };
}

Tensor add_one(Tensor x, int /*layer*/) { return x + 1; }

HostTensors zero_input() { return {HostTensor::filled({DataType::float32, {layer_rows, layer_width}}, 0)}; }

TEST(SharedLayers, SaveCodeOnlyWhereMemoryIsShortOrTheCallsAreCheap) {
  const auto code_bytes = [](bool crowded, bool share) {
    return compile_formula(narrow_tiles(), zero_input(), plain_stack(add_one, crowded),
                           {.optimisations = {.share_layers = share}})
        ->tile_images[0]
        .size();
  };
  EXPECT_LT(code_bytes(true, true) * 2, code_bytes(true, false));
  EXPECT_EQ(code_bytes(false, true), code_bytes(false, false));
}

TEST(SharedLayers, TheHostReplacesTheWeightOfOneCall) {
  SharingCounts counts;
  ModelSession session(compile_formula(narrow_tiles(), zero_input(), plain_stack(add_one), counts.options()),
                       device_for(narrow_tiles()));
  EXPECT_EQ(counts.functions, 1);
  EXPECT_EQ(session.run(numbered(zero_input())).outputs[0].real(0), 16);
  for (const int layer : {0, 5, 15}) {
    session.engine().write_tensor(fmt::format("weight {}", layer),
                                  HostTensor::filled({DataType::float32, {layer_width, layer_width}}, 0));
    EXPECT_EQ(session.run(numbered(zero_input())).outputs[0].real(0), 16 - layer);
  }
}

TEST(SharedLayers, EachCallHasItsOwnRemoteBufferAndItsOwnRows) {
  const Formula formula = plain_stack([](Tensor x, int layer) {
    const auto element = [&](const Shape& index) { return static_cast<double>(index[0] * (layer + 1)); };
    const auto row = [&](const Shape& index) { return static_cast<double>(index[0] + layer); };
    const RemoteBuffer table = x.graph().remote_buffer_holding(
        fmt::format("table {}", layer), tabulate({DataType::float32, {32, 32 * layer_width}}, element));
    const Tensor rows = x.graph().constant(tabulate({DataType::int32, {16}}, row), fmt::format("rows {}", layer));
    // Each tile loads one row, and so holds that row's number itself.
    return x + slice(slice(remote_load(table, rows), 0, 0, layer_rows), 1, 0, layer_width);
  });
  SharingCounts counts;
  const HostTensor result = run_formula(narrow_tiles(), zero_input(), formula, counts.options()).outputs[0];
  EXPECT_GE(counts.calls, 8);
  // Row r has the sum of (r + layer) * (layer + 1) over the layers.
  for (int64_t row = 0; row < layer_rows; ++row) EXPECT_EQ(result.real(row * layer_width), 136 * row + 1360);
}

TEST(SharedLayers, EachCallDrawsItsOwnRandomNumbers) {
  // Each layer sets one more bit of every element, at random.
  const Formula formula = plain_stack([](Tensor x, int /*layer*/) {
    return x * 2 + cast(bernoulli(x.graph().filled(x.type(), 0.5)), DataType::float32);
  });
  SharingCounts counts;
  const HostTensor bits = run_formula(narrow_tiles(), zero_input(), formula, counts.options()).outputs[0];
  EXPECT_GE(counts.calls, 2);
  std::set<double> distinct;
  for (int64_t i = 0; i < layer_rows * layer_width; ++i) distinct.insert(bits.real(i));
  EXPECT_GT(distinct.size(), 280);
}

TEST(SharedLayers, AFaultNamesItsOwnLayer) {
  const Formula formula = plain_stack([](Tensor x, int /*layer*/) {
    const Tensor rows = cast(reshape(slice(x, 1, 0, 1), {layer_rows}), DataType::int32);
    const Tensor picked = gather(x, rows, 0);
    return matmul(picked, x.graph().constant(HostTensor::filled({DataType::float32, {layer_width, layer_width}}, 0),
                                             x.graph().label() + " zeros")) +
           x + 1;
  });
  SharingCounts counts;
  EXPECT_THAT(error_of<ApplicationError>([&] { run_formula(narrow_tiles(), zero_input(), formula, counts.options()); }),
              Says("index 12 is out of range", "'layer 12'"));
  EXPECT_GE(counts.calls, 2);
}

TEST(SharedLayers, ATrainingStepSharesBothDirections) {
  const Formula formula = [](const Tensors& inputs) {
    Graph& graph = inputs[0].graph();
    crowd(graph);
    Random random(3);
    std::vector<Variable> variables;
    variables.reserve(16);
    for (int layer = 0; layer < 16; ++layer)
      variables.push_back(graph.variable(std::to_string(layer), random.fractions({layer_width, layer_width})));
    return repeat(graph, 3, inputs, [&](const Tensors& /*carried*/) {
      Tensors weights;
      Tensor x = inputs[0];
      for (const Variable variable : variables) {
        const Tensor y = matmul(x, weights.emplace_back(graph.read(variable))) / 16;
        x = x / 2 + y / (1 + y * y) + 0.25;
      }
      const Tensors slopes = gradients({x}, {x}, weights);
      for (size_t i = 0; i < variables.size(); ++i) graph.assign(variables[i], weights[i] - slopes[i] / 8);
      return Tensors{x};
    });
  };
  const HostTensors inputs = {Random(4).fractions({layer_rows, layer_width})};
  SharingCounts counts;
  EXPECT_TRUE(matches(
      run_formula(narrow_tiles(), inputs, formula, counts.options()).outputs[0],
      run_formula(narrow_tiles(), inputs, formula, {.optimisations = {.share_layers = false}}).outputs[0], 1e-4));
  EXPECT_GE(counts.functions, 2);
}

TEST(SharedLayers, MayLieWithinAFunctionThatIsCalledTwice) {
  const Formula formula = [](const Tensors& x) {
    Graph& graph = x[0].graph();
    crowd(graph);
    const Graph& stack = define_function(graph, "stack", {x[0].type()},
                                         [](Graph&, const Tensors& y) { return plain_stack(add_one, false)(y); });
    const Tensor once = call(graph, stack, x)[0];
    return Tensors{call(graph, stack, {once * 2})[0] + once};
  };
  SharingCounts counts;
  EXPECT_EQ(run_formula(narrow_tiles(), zero_input(), formula, counts.options()).outputs[0].real(0), 64);
  EXPECT_EQ(counts.functions, 2);
}

TEST(SharedLayers, EachStageOfAPipelineHasItsOwnFunction) {
  Graph graph;
  const TensorType type = zero_input()[0].type();
  const Stream in = graph.stream({"in", type});
  const Stream out = graph.stream({"out", type, true});
  graph.program("main", [&] {
    pipeline(graph, 3, [&] {
      Tensor x = graph.host_load(in);
      for (int chip = 0; chip < 2; ++chip) {
        const Directed there = on_chip(graph, chip);
        const std::string name = fmt::format("chip {} ", chip);
        graph.variable(name + "ballast", HostTensor::filled({DataType::float32, {16, 112, 256}}, 0));
        for (int layer = 0; layer < 16; ++layer) {
          const HostTensor weight = tabulate({DataType::float32, {layer_width, layer_width}}, [&](const Shape& index) {
            return index[0] == index[1] ? (layer == 3 ? 2 + chip : 1) : 0;
          });
          x = matmul(x, graph.constant(weight, name + std::to_string(layer))) + 1;
        }
      }
      graph.host_store(out, x);
    });
  });
  SharingCounts counts;
  const auto engine = engine_for(graph, narrow_tiles(), counts.options());
  EXPECT_EQ(counts.functions, 2);
  const std::vector<float> inputs(3 * type.elements(), 1);
  std::vector<float> outputs(inputs.size());
  engine->connect("in", 0, ring_source(std::as_bytes(std::span(inputs))));
  engine->connect("out", 0, ring_sink(std::as_writable_bytes(std::span(outputs))));
  engine->run();
  EXPECT_THAT(outputs, testing::Each(((1 + 3) * 2 + 13 + 3) * 3 + 13));
}

TEST(Repeats, AreTrueAndIncludeEveryRunOfEqualStretches) {
  Random random(1);
  for (int trial = 0; trial < 300; ++trial) {
    // A run of equal stretches of a few kinds of token, between two other tokens.
    std::vector<uint32_t> stretch(random.between(1, 9));
    for (uint32_t& token : stretch) token = random.between(0, 2);
    stretch[random.between(0, std::ssize(stretch) - 1)] = 3;
    const auto copies = static_cast<size_t>(random.between(2, 9));
    std::vector<uint32_t> tokens = {4};
    for (size_t copy = 0; copy < copies; ++copy) tokens.insert(tokens.end(), stretch.begin(), stretch.end());
    tokens.push_back(5);

    bool found = false;
    for (const Repeat& repeat : find_repeats(tokens)) {
      found |= repeat.starts.size() == copies && repeat.length == stretch.size();
      const auto text = [&](size_t i) {
        return std::span(tokens).subspan(repeat.starts[i], repeat.length + repeat.slack);
      };
      for (size_t i = 1; i < repeat.starts.size(); ++i) {
        ASSERT_GE(repeat.starts[i], repeat.starts[i - 1] + repeat.length);
        ASSERT_TRUE(std::ranges::equal(text(i), text(0)));
      }
    }
    ASSERT_TRUE(found) << testing::PrintToString(tokens);
  }
}

TEST(Repeats, ALongRunGivesFew) {
  size_t starts = 0;
  for (const Repeat& repeat : find_repeats(std::vector<uint32_t>(10'000, 7))) starts += repeat.starts.size();
  EXPECT_LE(starts, 30'000);
}

HostTensor even_square(double value) { return HostTensor::filled({DataType::float32, {64, 64}}, value); }

TEST(SharedLayers, ReadTheFirstLayersWeightInEveryCallIfEachLayerDoes) {
  constexpr int layers = 12;
  const auto found = run_formula(load_machine("small"), {even_square(0)}, [](const Tensors& x) {
    Graph& graph = x[0].graph();
    graph.variable("ballast", HostTensor::filled({DataType::float32, {2'400'000}}, 0));
    std::vector<Variable> weights;
    Tensor value = x[0];
    Tensors old_values;
    for (int layer = 0; layer < layers; ++layer) {
      weights.push_back(graph.variable(std::to_string(layer), even_square(layer + 1)));
      for (const int64_t axis : {0, 1, 0}) value = value - reduce(value, ScalarOp::max, {axis});
      value = value + graph.read(weights.back());
      old_values.push_back(graph.read(weights[0]));
      for (const int64_t axis : {0, 1, 0}) value = value - reduce(value, ScalarOp::min, {axis});
    }
    graph.assign(weights[0], value);
    return old_values;
  });
  for (const HostTensor& old : found.outputs) EXPECT_TRUE(matches(old, even_square(1)));
}

TEST(SharedLayers, MayGiveATableOfAnotherShapeThanTheirFirstOperand) {
  const HostTensors inputs = {even_square(1), HostTensor::filled({DataType::int32, {1}}, 3)};
  const auto found = run_formula(load_machine("small"), inputs, [](const Tensors& x) {
    Graph& graph = x[0].graph();
    graph.variable("ballast", HostTensor::filled({DataType::float32, {2'400'000}}, 0));
    // A product's result has four axes, and a scatter's keeps the two of its table.
    Tensor value = matmul(x[0], x[0]) * 2;
    for (int layer = 0; layer < 24; ++layer) {
      const Tensor averaged = matmul(value, graph.constant(even_square(1.0 / 64), std::to_string(layer)));
      value = scatter(averaged, x[1], slice(averaged, 0, 0, 1));
    }
    return Tensors{gather(value, x[1])};
  });
  EXPECT_TRUE(matches(found.outputs[0], HostTensor::filled({DataType::float32, {1, 64}}, 128)));
}

}  // namespace
}  // namespace ipusim::test
