// Layers that write a row of a cache of their own and then multiply by all of it, as attention does while decoding.

#include "compiler/ops/attention.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/products.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

struct CachedStack {
  static constexpr int64_t layers = 12, cache_heads = 2, size = 16;
  int64_t batch = 1;
  int64_t heads = 6;
  int64_t length = 32;
  /// This layer's cache is also an output, as it was before the run.
  int64_t kept_layer = -1;
  /// This layer uses the cache of the one before it.
  int64_t borrowing_layer = -1;

  [[nodiscard]] TensorType cache_type() const { return {DataType::float32, {batch, cache_heads, length, size}}; }
  [[nodiscard]] TensorType state_type() const { return {DataType::float32, {batch, heads, 1, size}}; }
  [[nodiscard]] HostTensor first_cache(int64_t layer) const { return Random(layer).tensor(cache_type(), -1, 1); }
  [[nodiscard]] int64_t owner(int64_t layer) const { return layer == borrowing_layer ? layer - 1 : layer; }

  /// The inputs are the state and a position. Variables are assigned at the end, as the front ends do.
  Tensors operator()(const Tensors& inputs) const {
    Graph& graph = inputs[0].graph();
    // Layers are shared only if memory is short.
    graph.variable("ballast", HostTensor::filled({DataType::float32, {16, 96, 256}}, 0));
    std::vector<Variable> variables;
    Tensors caches;
    for (int64_t layer = 0; layer < layers; ++layer) {
      variables.push_back(graph.variable(fmt::format("cache {}", layer), first_cache(layer)));
      caches.push_back(graph.read(variables.back()));
    }
    const Tensors old = caches;
    Tensor x = inputs[0];
    for (int64_t layer = 0; layer < layers; ++layer) {
      Tensor& cache = caches[owner(layer)];
      cache = scatter(cache, inputs[1], slice(x, 1, 0, cache_heads), 2);
      const Tensor keys = repeat_heads(cache, heads);
      x = clamp(matmul(clamp(matmul(x, transpose(keys, {0, 1, 3, 2})), -2, 2), keys) - x, -3, 3);
    }
    for (int64_t layer = 0; layer < layers; ++layer) graph.assign(variables[layer], caches[layer]);
    return kept_layer < 0 ? Tensors{x} : Tensors{x, old[kept_layer] * 1.5};
  }

  [[nodiscard]] HostTensor on_host(HostTensor x, int64_t position, HostTensors& caches) const {
    for (int64_t layer = 0; layer < layers; ++layer) {
      HostTensor& cache = caches[owner(layer)];
      cache = tabulate(cache_type(), [&](const Shape& i) {
        return i[2] == position ? at(x, {i[0], i[1], 0, i[3]}) : at(cache, i);
      });
      const auto key = [&](const Shape& i, int64_t row, int64_t column) {
        return at(cache, {i[0], i[1] / (heads / cache_heads), row, column});
      };
      const HostTensor scores = tabulate({DataType::float32, {batch, heads, length}}, [&](const Shape& i) {
        double sum = 0;
        for (int64_t k = 0; k < size; ++k) sum += at(x, {i[0], i[1], 0, k}) * key(i, i[2], k);
        return std::clamp(sum, -2.0, 2.0);
      });
      x = tabulate(state_type(), [&](const Shape& i) {
        double sum = -at(x, i);
        for (int64_t row = 0; row < length; ++row) sum += at(scores, {i[0], i[1], row}) * key(i, row, i[3]);
        return std::clamp(sum, -3.0, 3.0);
      });
    }
    return x;
  }
};

const Machine& cache_machine() {
  static const Machine machine = machine_named("small", {"tile.memory=128 KiB"});
  return machine;
}

HostTensors cache_inputs(const CachedStack& stack, uint32_t seed, int64_t position) {
  return {Random(seed).tensor(stack.state_type()),
          HostTensor::filled({DataType::int32, {1}}, static_cast<double>(position))};
}

TEST(Caches, SharedLayersEachUpdateTheirOwn) {
  for (const CachedStack& stack :
       {CachedStack{}, CachedStack{.batch = 2, .heads = 2, .length = 9}, CachedStack{.length = 8, .kept_layer = 5},
        CachedStack{.heads = 4, .length = 8, .borrowing_layer = 7}}) {
    std::string shared;
    const CompileOptions options{.observer = [&](std::string_view stage, const std::string& text) {
      if (stage == "share_layers") shared = text;
    }};
    ModelSession session(compile_formula(cache_machine(), cache_inputs(stack, 0, 0), stack, options),
                         device_for(cache_machine()));
    EXPECT_LE(count_of("= scatter", shared), CachedStack::layers / 2) << shared;
    HostTensors caches;
    for (int64_t layer = 0; layer < CachedStack::layers; ++layer) caches.push_back(stack.first_cache(layer));
    for (const int64_t position : {0, 7, -2}) {
      const HostTensors inputs = cache_inputs(stack, position + 5, position);
      const HostTensors before = caches;
      const HostTensors outputs = session.run(numbered(inputs)).outputs;
      EXPECT_TRUE(matches(outputs[0], stack.on_host(inputs[0], (position + stack.length) % stack.length, caches)));
      if (stack.kept_layer < 0) continue;
      const auto scaled = [&](const Shape& i) { return at(before[stack.kept_layer], i) * 1.5; };
      EXPECT_TRUE(matches(outputs[1], tabulate(stack.cache_type(), scaled)));
    }
    for (int64_t layer = 0; layer < CachedStack::layers; ++layer)
      EXPECT_TRUE(matches(session.engine().read_tensor(fmt::format("cache {}", layer)), caches[layer])) << layer;
    EXPECT_THROW(session.run(numbered(cache_inputs(stack, 0, stack.length))), ApplicationError);
  }
}

TEST(Caches, StayWhereTheProductThatReadsThemWantsThem) {
  const TensorType cache_type{DataType::float32, {1, 2, 2048, 64}};
  const HostTensors inputs = {Random(1).tensor({DataType::float32, {1, 8, 1, 64}}),
                              HostTensor::filled({DataType::int32, {1}}, 3)};
  const auto found = run_formula(load_machine("small"), inputs, [&](const Tensors& x) {
    Graph& graph = x[0].graph();
    const Variable variable = graph.variable("cache", HostTensor::filled(cache_type, 0));
    const Tensor cache = scatter(graph.read(variable), x[1], slice(x[0], 1, 0, 2), 2);
    const Tensor scores = matmul(x[0], transpose(repeat_heads(cache, 8), {0, 1, 3, 2}));
    graph.assign(variable, cache);
    return Tensors{reduce(scores, ScalarOp::max, {-1})};
  });
  EXPECT_LT(found.counters.exchange_bytes, cache_type.bytes() / 4);
}

}  // namespace
}  // namespace ipusim::test
