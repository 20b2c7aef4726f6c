// Looks rows up in a 25 GB table in streaming memory, of which only two rows are ever written.

#include <fmt/format.h>

#include "compiler/compile.hpp"
#include "compiler/ops/remote.hpp"
#include "runtime/model_session.hpp"
#include "spec/machine/reader.hpp"

using namespace ipusim;
using namespace ipusim::compiler;

int main() {
  const TensorType row{DataType::float32, {64}};
  const HostTensor ids = HostTensor::from_integers({DataType::int32, {3}}, std::array<int64_t, 3>{99'999'999, 7, 7});

  Graph graph;
  const RemoteBuffer table = graph.remote_buffer("table", row, 100'000'000);
  graph.program("main", [&] {
    const Tensor rows = remote_load(table, graph.host_load(graph.stream({"ids", ids.type()})));
    graph.host_store(graph.stream({.name = "rows", .type = rows.type(), .to_host = true}), rows);
  });

  const Machine machine = load_machine("mk2");
  ModelSession session(std::make_shared<Executable>(compile(graph, machine)), Device::open(machine));
  session.engine().write_remote("table", 7, HostTensor::filled(row, 0.5));
  session.engine().write_remote("table", 99'999'999, HostTensor::filled(row, -2));
  const HostTensor rows = session.run({{"ids", ids}}).outputs[0];
  fmt::print("rows start with: {} {} {}\n", rows.real(0), rows.real(64), rows.real(128));
}
