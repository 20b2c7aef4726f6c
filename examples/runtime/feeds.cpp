// A loop on the device that keeps a running total of an infeed, and reports it on an outfeed.

#include "compiler/ops/feeds.hpp"

#include <fmt/ranges.h>

#include "compiler/compile.hpp"
#include "compiler/ops/math.hpp"
#include "spec/machine/reader.hpp"

using namespace ipusim;
using namespace ipusim::compiler;

int main() {
  const TensorType scalar{DataType::float32, {}};
  InfeedQueue infeed(dataset_of({HostTensor::filled(scalar, 1), HostTensor::filled(scalar, 10)}, true), "in");
  OutfeedQueue outfeed("out");

  Graph graph;
  graph.program("main", [&] {
    repeat(graph, 5, {graph.filled(scalar, 0)}, infeed, [&](const Tensors& arguments) {
      const Tensor total = arguments[0] + arguments[1];
      enqueue(outfeed, total);
      return Tensors{total};
    });
  });

  const Machine machine = load_machine("small");
  Engine engine(std::make_shared<Executable>(compile(graph, machine)), Device::open(machine));
  infeed.connect(engine);
  outfeed.connect(engine);
  engine.run();
  fmt::print("totals: {}\n", fmt::join(outfeed.dequeue()[0].reals(), " "));
}
