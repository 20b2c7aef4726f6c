// How compiling grows with the length of a chain of layers. Each chain has a process of its own, for its peak memory.

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <tuple>

#include "compiler/compile.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/tile/allocation.hpp"
#include "spec/machine/reader.hpp"
#include "support/error.hpp"

namespace {

using namespace ipusim;
using namespace ipusim::compiler;

void compile_chain(int64_t batch, int64_t width, int layers, bool share) {
  const auto start = std::chrono::steady_clock::now();
  Graph graph;
  graph.program("main", [&] {
    const auto weight = [&](const Shape& shape) {
      return graph.constant(HostTensor::filled({DataType::float32, shape}, 0.5), "weight");
    };
    Tensor x = graph.host_load(graph.stream({"x", {DataType::float32, {batch, width}}}));
    for (int layer = 0; layer < layers; ++layer) x = maximum(matmul(x, weight({width, width})) + weight({width}), 0);
    graph.host_store(graph.stream({"y", x.type(), true}), x);
  });
  const Executable executable = compile(graph, load_machine("mk2"), {.optimisations = {.share_layers = share}});
  rusage usage{};
  ::getrusage(RUSAGE_SELF, &usage);
  fmt::print("{}x{}, {} layers{}: {:.2f} s, {} MB, fullest tile {} KiB\n", batch, width, layers,
             share ? "" : ", not shared",
             std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(),
             usage.ru_maxrss * 1024 / 1'000'000, executable.max_tile_bytes / 1024);
}

}  // namespace

int main() {
  int failures = 0;
  for (const auto& [batch, width, share] :
       {std::tuple{1, 16, true}, {8, 64, true}, {32, 256, true}, {32, 256, false}}) {
    for (const int layers : {100, 1000}) {
      if (::fork() == 0) {
        try {
          compile_chain(batch, width, layers, share);
        } catch (const Error& error) {
          fmt::print("{}x{}, {} layers: {}\n", batch, width, layers, error.what());
          // That a chain is too long for the tiles' memory is one of the results.
          return dynamic_cast<const OutOfMemory*>(&error) != nullptr ? 0 : 1;
        }
        return 0;
      }
      int status = 0;
      ::wait(&status);
      failures += status != 0 ? 1 : 0;
    }
  }
  return failures;
}
