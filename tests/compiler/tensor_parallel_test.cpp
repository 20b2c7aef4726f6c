#include <filesystem>

#include "compiler/graph/placement.hpp"
#include "compiler/ops/attention.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/collectives.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/ops/quantized.hpp"
#include "compiler/ops/random.hpp"
#include "support/files.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

/// Random layers on a matrix of small whole numbers, whose sums are exact in any order.
class RandomLayers {
 public:
  RandomLayers(Graph& graph, uint32_t seed) : graph_(graph), random_(seed) {}

  Tensor weights(const Shape& shape, DataType type) {
    return graph_.constant(random_.tensor({type, shape}, -1, 1), "weight " + std::to_string(count_++));
  }

  Tensor dense(Tensor x, int64_t features) {
    const int64_t channels = x.shape().back();
    const Tensor matrix = random_.between(0, 1) == 0 ? weights({channels, features}, x.dtype())
                                                     : transpose(weights({features, channels}, x.dtype()), {1, 0});
    return clamp(matmul(x, matrix) + weights({features}, x.dtype()), -3, 3);
  }

  Tensor gated(Tensor x, int64_t hidden) {
    const Tensor both = dense(x, 2 * hidden);
    return dense(slice(both, 1, 0, hidden) * slice(both, 1, hidden, 2 * hidden), x.shape()[1]);
  }

  /// The scores are clamped in place of a softmax.
  Tensor attention(Tensor x, int64_t heads, int64_t key_heads, int64_t size) {
    const auto projected = [&](int64_t count) { return split_heads(unsqueeze(dense(x, count * size), {0}), count); };
    const Tensor plain = projected(heads);
    const Tensor queries = concat({-slice(plain, 3, size / 2, size), slice(plain, 3, 0, size / 2)}, 3);
    const Tensor keys = repeat_heads(projected(key_heads), heads);
    const Tensor scores = clamp(matmul(queries, move_axis(keys, 2, 3)), -2, 2);
    const Tensor shares = scores - reduce(scores, ScalarOp::max, {3});
    const Tensor mixed = clamp(matmul(shares, repeat_heads(projected(key_heads), heads)), -3, 3);
    return dense(squeeze(join_heads(mixed), {0}), x.shape()[1]);
  }

  Tensor any(Tensor x) {
    const int64_t rows = x.shape()[0];
    const int64_t width = x.shape()[1];
    const int64_t size = random_.among({7, 8, 12, 18, 24, 25});
    const int64_t groups = random_.between(1, 5);
    switch (random_.between(0, 9)) {
      case 0: return dense(x, size);
      case 1: return clamp(x + dense(dense(x, size), width), -3, 3);
      case 2: return gated(x, size);
      case 3:
      case 4: return attention(x, groups * random_.between(1, 3), groups, random_.among({2, 6}));
      case 5: return convolved(convolved(dense(x, 2 * groups), groups), 1);
      case 6: return tied(x, size);
      case 7: return quantised(dense(x, 8 * groups), size);
      case 8: return clamp(matmul(weights({size, rows}, x.dtype()), x), -3, 3);
      default: return clamp(matmul(x, move_axis(flipped(dense(x, width), 1), 0, 1)), -3, 3);
    }
  }

 private:
  Tensor convolved(Tensor x, int64_t groups) {
    const Tensor image = unsqueeze(transpose(x, {1, 0}), {0});
    const Tensor filters = weights({groups * random_.between(1, 6), x.shape()[1] / groups, 3}, x.dtype());
    return transpose(squeeze(clamp(convolution(image, filters, {{1}, {1}, {1}, {1}}, groups), -3, 3), {0}), {1, 0});
  }

  /// One table is both multiplied by and gathered from, with indices from -3 to 3.
  Tensor tied(Tensor x, int64_t entries) {
    const Tensor table = weights({entries, x.shape()[1]}, x.dtype());
    const Tensor rows = gather(table, cast(item_of(x, 1, 0), DataType::int32) * 2);
    return clamp(matmul(rows + x, transpose(table, {1, 0})), -3, 3);
  }

  Tensor quantised(Tensor x, int64_t features) {
    const int64_t channels = x.shape()[1];
    const HostTensor codes = random_.tensor({DataType::int8, {features, channels}}, -2, 2);
    const Quantized parts{.codes = graph_.constant(packed_int4(codes, 1)),
                          .scales = weights({features, channels / 4}, x.dtype()),
                          .axis = 1,
                          .group = 4,
                          .packed = true};
    return clamp(matmul(x, transpose(dequantized(parts, x.dtype()), {1, 0})), -3, 3);
  }

  Graph& graph_;
  Random random_;
  int count_ = 0;
};

Machine four_tiles() { return machine_named("small", {"chip.tiles=4"}); }

void check_random_layers(uint32_t first, uint32_t count) {
  for (uint32_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    Random random(seed);
    const DataType type = random.among({DataType::float32, DataType::float16});
    const HostTensors inputs = {random.tensor({type, {random.between(1, 6), random.between(2, 24)}})};
    const Formula formula = [&](const Tensors& x) {
      RandomLayers layers(x[0].graph(), seed);
      Tensors results = x;
      for (int layer = 0; layer < 4; ++layer) results.push_back(layers.any(results.back()));
      return Tensors{results[1 + seed % 4], results.back()};
    };
    CompileOptions options{.tensor_parallel = random.among({2U, 3U, 4U, 4U})};
    if (seed % 4 == 0) options.shard_over = 2;
    const HostTensors expected = run_formula(four_tiles(), inputs, formula).outputs;
    const HostTensors found = run_formula(four_tiles(), inputs, formula, options).outputs;
    for (size_t i = 0; i < found.size(); ++i) ASSERT_TRUE(matches(found[i], expected[i]));
  }
}

TEST(TensorParallel, RandomLayersGiveWhatOneChipGives) { check_random_layers(0, 40); }

TEST(TensorParallel, AttentionAndAnMlpCostOneCollectiveEach) {
  for (const auto& [heads, key_heads] : {std::pair(8, 4), {9, 3}, {6, 6}, {4, 1}}) {
    const Formula block = [heads = heads, key_heads = key_heads](const Tensors& x) {
      RandomLayers layers(x[0].graph(), 0);
      const Tensor attended = x[0] + layers.attention(x[0], heads, key_heads, 8);
      return Tensors{attended + layers.gated(attended, 64)};
    };
    const std::string text = listing("split_tensors", {Random(0).fractions({5, 32})}, block, {.tensor_parallel = 4});
    // One more passes the input on. A single head of keys, and one of values, are split by features and gathered.
    EXPECT_EQ(count_of("collective", text), key_heads == 1 ? 5 : 3) << heads << " heads\n" << text;
  }
}

TEST(TensorParallel, PartialSumsOfHalvesAreAddedInFloat32) {
  // The chips' sums are 60000, 60000, -60000 and -59968, of which the first two would overflow.
  const Formula formula = [](const Tensors& x) {
    Graph& graph = x[0].graph();
    const Directed halves(graph, &Directives::half_partials, true);
    const Tensor spread = matmul(x[0], graph.constant(floats({1, 4}, {1, 1, 1, 1}).converted(DataType::float16), "a"));
    const HostTensor terms = floats({4, 1}, {60000, 60000, -60000, -59968}).converted(DataType::float16);
    return Tensors{matmul(spread, graph.constant(terms, "b"))};
  };
  const HostTensors one = {HostTensor::filled({DataType::float16, {1, 1}}, 1)};
  EXPECT_EQ(run_formula(four_tiles(), one, formula, {.tensor_parallel = 4}).outputs[0].real(0), 32);
}

TEST(TensorParallel, ALargeTableIsSplitAndStillChecksItsIndices) {
  const Machine machine = machine_named("small", {"chip.tiles=4", "tile.memory=128 KiB", "chips=4"});
  const HostTensor table = Random(0).fractions({2003, 65});
  const Formula tied = [&](const Tensors& x) {
    const Tensor rows = x[0].graph().constant(table, "table");
    return Tensors{gather(rows, x[0]),
                   matmul(x[0].graph().filled({DataType::float32, {1, 65}}, 1), transpose(rows, {1, 0}))};
  };
  const auto indices = [](const std::vector<int64_t>& values) {
    return HostTensors{HostTensor::from_integers({DataType::int32, {4}}, values)};
  };
  EXPECT_THAT(error_of([&] { compile_formula(machine, indices({0, 0, 0, 0}), tied); }), Says("128 KiB"));
  ModelSession session(compile_formula(machine, indices({0, 0, 0, 0}), tied, {.tensor_parallel = 4}),
                       device_for(machine));
  const Shape rows = {500, 2002, 1001, 0};
  EXPECT_TRUE(matches(session.run(numbered(indices({500, -1, 1001, -2003}))).outputs[0],
                      tabulate({DataType::float32, {4, 65}}, [&](const Shape& i) {
                        return at(table, {rows[i[0]], i[1]});
                      })));
  for (const int64_t beyond : {2003, -2004})
    EXPECT_THAT(error_of<ApplicationError>([&] { session.run(numbered(indices({0, beyond, 0, 0}))); }), Says("index"));
}

/// Two replicas each multiply a variable by a weight, with the product of the other replica added.
void add_shared_step(Graph& graph, const HostTensor& weights) {
  const Variable state = graph.variable("state", Random(1).tensor({DataType::float32, {2, 10}}));
  const Tensor matrix = graph.constant(weights, "matrix");
  graph.program("step", [&] {
    const Tensor product = matmul(graph.read(state), matrix) + cast(replica_index(graph), DataType::float32);
    graph.assign(state, replicated_all_reduce(product) - product);
  });
}

TEST(TensorParallel, ReplicasHaveWholeTensorsThroughFilesAndTheCache) {
  const CompileOptions split{.tensor_parallel = 3, .cache = scratch("cache of parts")};
  for (const uint32_t seed : {2, 3}) {
    const HostTensor weights = Random(seed).tensor({DataType::float32, {10, 10}});
    Graph graph(2);
    add_shared_step(graph, weights);
    save_executable(compile(graph, four_tiles(), split), scratch("parts.ipux"));
    EXPECT_EQ(read_file(scratch("parts.ipux"), 1 << 24)[8], 4);
    const std::array engines = {engine_for(graph, four_tiles()), engine_for(load_executable(scratch("parts.ipux")))};
    EXPECT_EQ(engines[1]->executable().replicas, 2);
    EXPECT_EQ(engines[1]->executable().chips, 3);
    for (const auto& engine : engines) {
      engine->run();
      EXPECT_TRUE(matches(engine->read_tensor("matrix", 1), weights));
      engine->write_tensor("matrix", Random(4).tensor(weights.type()), 1);
      engine->run();
    }
    for (const uint32_t replica : {0, 1})
      EXPECT_TRUE(matches(engines[1]->read_tensor("state", replica), engines[0]->read_tensor("state", replica)));
  }
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(split.cache), {}), 1);
}

TEST(TensorParallel, AllChipsDrawTheSameNumbersAndLeaveALoopTogether) {
  const Formula formula = [](const Tensors& x) {
    Graph& graph = x[0].graph();
    RandomLayers layers(graph, 0);
    const auto draw = [&](const Shape& shape) { return random_uniform(graph, {DataType::float32, shape}, 0, 1); };
    return while_loop(
        graph, x, [&](const Tensors& /*values*/) { return less(draw({}), 0.9); },
        [&](const Tensors& y) {
          return Tensors{layers.dense(select(less(draw({2, 12}), 0.5), layers.dense(y[0], 12), 1), 8)};
        });
  };
  const HostTensors inputs = {Random(0).tensor({DataType::float32, {2, 8}})};
  const HostTensor expected = run_formula(four_tiles(), inputs, formula).outputs[0];
  EXPECT_FALSE(matches(expected, inputs[0]));
  EXPECT_TRUE(matches(run_formula(four_tiles(), inputs, formula, {.tensor_parallel = 4}).outputs[0], expected));
}

TEST(TensorParallel, RefusesWhatItCannotDo) {
  const auto refusal = [](const CompileOptions& options) {
    const Formula same = [](const Tensors& x) { return x; };
    return error_of([&] { compile_formula(machine_named("small", {"chips=4"}), {floats({1}, {1})}, same, options); });
  };
  EXPECT_THAT(refusal({.tensor_parallel = 0}), Says("1 to 1024 chips"));
  EXPECT_THAT(refusal({.shard_over = 2, .tensor_parallel = 4}), Says("need 8 chips", "has 4"));
  EXPECT_THAT(refusal({.tensor_parallel = 2, .remote_weights = true}), Says("cannot be remote"));
  EXPECT_THAT(refusal({.tensor_parallel = 2, .stochastic_rounding = true}), Says("stochastic rounding"));
}

}  // namespace
}  // namespace ipusim::test
