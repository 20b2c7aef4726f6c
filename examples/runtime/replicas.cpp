// Four replicas add up their numbers: in pairs, and then all together.

#include <fmt/ranges.h>

#include "compiler/compile.hpp"
#include "compiler/ops/collectives.hpp"
#include "runtime/model_session.hpp"
#include "runtime/run_summary.hpp"
#include "spec/machine/reader.hpp"

using namespace ipusim;
using namespace ipusim::compiler;

int main() {
  const TensorType one{DataType::float32, {1}};
  Graph graph(4);
  graph.program("main", [&] {
    const Tensor x = graph.host_load(graph.stream({"x", one}));
    graph.host_store(graph.stream({.name = "pairs", .type = one, .to_host = true}),
                     replicated_all_reduce(x, CollectiveOperator::add, CommGroup::consecutive(2)));
    graph.host_store(graph.stream({.name = "all", .type = one, .to_host = true}), replicated_all_reduce(x));
  });

  const Machine machine = load_machine("pod4");
  ModelSession session(std::make_shared<Executable>(compile(graph, machine)), Device::open(machine));
  const auto result =
      session.run({{"x", HostTensor::from_reals({DataType::float32, {4}}, std::array<double, 4>{1, 2, 3, 4})}});
  fmt::print("pairs: {}\nall: {}\n{}", fmt::join(result.outputs[0].reals(), " "),
             fmt::join(result.outputs[1].reals(), " "), summarize(result.counters, machine));
}
