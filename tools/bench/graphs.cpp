// Benches of what the compiler makes of one operation.

#include <cmath>
#include <random>

#include "compiler/compile.hpp"
#include "compiler/ops/calls.hpp"
#include "compiler/ops/collectives.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/ops/quantized.hpp"
#include "support/error.hpp"
#include "tools/bench/bench.hpp"

namespace ipusim::bench {
namespace {

using compiler::Graph;
using compiler::Tensor;

void check_fits(const Machine& machine, double bytes) {
  if (bytes > static_cast<double>(machine.chip.tiles * machine.tile.memory))
    throw InputError("{:.0f} bytes do not fit on a chip of '{}'", bytes, machine.name);
}

/// Each repetition assigns what `work` gives to the variable "result". Both programs call one function, so they run the
/// same plan.
Executable repeated_graph(Graph& graph, const Machine& machine, const TensorType& type,
                          const std::function<Tensor(Graph&)>& work) {
  const compiler::Variable result = graph.variable("result", HostTensor::filled(type, 0));
  Graph& function = graph.function("repetition");
  function.assign(result, work(function));
  for (const int count : {1, 2}) {
    graph.program(std::to_string(count), [&] {
      repeat(graph, count, {}, [&](const compiler::Tensors&) { return call(graph, function, {}); });
    });
  }
  return compile(graph, machine);
}

}  // namespace

Workload matmul(const Machine& machine, const Request& request) {
  const auto m = static_cast<double>(request.m), k = static_cast<double>(request.k), n = static_cast<double>(request.n);
  const isa::MatrixForm& form = product_form(request.type);
  const auto bytes = [](DataType type) { return format_of(type).bits / 8.0; };
  check_fits(machine, m * k * bytes(form.operands) + k * n * bytes(form.weights) + m * n * bytes(form.sums));
  const HostTensor a = small_numbers({form.operands, {request.m, request.k}}, 1);
  const HostTensor b = small_numbers({narrowed(form.weights), {request.k, request.n}}, 2);
  const bool packed = format_of(form.weights).is_packed();
  Graph graph;
  std::vector operands = {graph.variable("a", a), graph.variable("b", packed ? compiler::packed_int4(b, 0) : b)};
  // Integer weights have scales as --precision gives them: one for each column, or for each group of 32 in it.
  const int64_t group = packed ? 32 : 0;
  if (!is_float(form.weights)) {
    const Shape shape = {packed ? ceil_div(request.k, group) : 1, request.n};
    operands.push_back(graph.variable("scales", HostTensor::filled({form.operands, shape}, 1)));
  }
  const auto product = [&](Graph& inner) {
    const Tensor rows = inner.read(operands[0]);
    Tensor weights = inner.read(operands[1]);
    if (!is_float(form.weights)) {
      const compiler::Quantized parts{
          .codes = weights, .scales = inner.read(operands[2]), .group = group, .packed = packed};
      weights = slice(dequantized(parts, form.operands), 0, 0, request.k);
    }
    return form.sums == form.operands ? compiler::matmul(rows, weights, form.sums)
                                      : cast(matmul_sums(rows, weights, form.sums), form.sums);
  };

  // Checking it all would take as long as simulating it.
  const auto check = [a, b, request](Engine& engine) {
    constexpr int samples = 256;
    const HostTensor found = engine.read_tensor("result");
    std::mt19937_64 random(1);
    bool right = true;
    for (int sample = 0; sample < samples; ++sample) {
      const auto place = static_cast<int64_t>(random() % (request.m * request.n));
      double sum = 0;
      for (int64_t i = 0; i < request.k; ++i)
        sum += a.real(place / request.n * request.k + i) * b.real(i * request.n + place % request.n);
      // float16 has whole numbers up to 2,048, which sums of millions may pass.
      right &= std::abs(found.real(place) - sum) <= static_cast<double>(request.k >> 16);
    }
    return right;
  };
  return {repeated_graph(graph, machine, {form.sums, {request.m, request.n}}, product), 2 * m * k * n, true, check};
}

Workload all_reduce(const Machine& machine, const Request& request) {
  check_fits(machine, 2 * static_cast<double>(request.bytes));
  const TensorType type{DataType::float32, {ceil_div(request.bytes, 4)}};
  const HostTensor part = small_numbers(type, 1);
  const auto scaled = [part](double factor) {
    std::vector<double> values = part.reals();
    for (double& value : values) value *= factor;
    return HostTensor::from_reals(part.type(), values);
  };
  Graph graph(request.replicas);
  const compiler::Variable data = graph.variable("data", part);
  const uint32_t replicas = request.replicas;
  return {.executable = repeated_graph(graph, machine, type,
                                       [&](Graph& inner) { return replicated_all_reduce(inner.read(data)); }),
          .amount = static_cast<double>(type.bytes()),
          .check =
              [=](Engine& engine) {
                const std::vector<double> expected = scaled(replicas * (replicas + 1.0) / 2).reals();
                bool right = true;
                for (uint32_t replica = 0; replica < replicas; ++replica)
                  right &= !engine.is_here(replica) || engine.read_tensor("result", replica).reals() == expected;
                return right;
              },
          .connect =
              [=](Engine& engine) {
                for (uint32_t replica = 1; replica < replicas; ++replica)
                  engine.write_tensor("data", scaled(replica + 1), replica);
              },
          .divisible = true};
}

}  // namespace ipusim::bench
