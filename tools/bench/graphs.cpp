// Benches of what the compiler makes of one operation.

#include <cmath>
#include <random>

#include "compiler/compile.hpp"
#include "compiler/ops/calls.hpp"
#include "compiler/ops/collectives.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/products.hpp"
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
  check_fits(machine, (m * k + k * n + m * n) * static_cast<double>(size_of(request.type)));
  const HostTensor a = small_numbers({request.type, {request.m, request.k}}, 1);
  const HostTensor b = small_numbers({request.type, {request.k, request.n}}, 2);
  Graph graph;
  const std::array operands = {graph.variable("a", a), graph.variable("b", b)};
  const auto product = [&](Graph& inner) {
    return compiler::matmul(inner.read(operands[0]), inner.read(operands[1]), request.type);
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
  return {repeated_graph(graph, machine, {request.type, {request.m, request.n}}, product), 2 * m * k * n, true, check};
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
