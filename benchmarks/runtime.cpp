// Streams in wall time, and an all-reduce in simulated time. It exits with 1 if a result is wrong.

#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "compiler/compile.hpp"
#include "compiler/ops/collectives.hpp"
#include "compiler/ops/feeds.hpp"
#include "compiler/ops/math.hpp"
#include "spec/machine/reader.hpp"

namespace {

using namespace ipusim;
using namespace ipusim::compiler;

double seconds_for(const std::function<void()>& work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double peak_megabytes(pid_t pid) {
  std::ifstream status(fmt::format("/proc/{}/status", pid));
  double kibibytes = 0;
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  status >> kibibytes;
  return kibibytes * 1024 / 1e6;
}

void require(bool right) {
  if (!right) throw Error("a result is wrong");
}

/// Infeed, add and outfeed with default queues, while another thread dequeues. Then ten times as many items.
void feed_through(const std::string& machine_name, int64_t elements, int items) {
  const TensorType type{DataType::int32, {elements}};
  const TensorType count{DataType::int32, {}};
  InfeedQueue infeed(dataset_of({HostTensor::filled(type, 1)}, true), "in");
  OutfeedQueue outfeed("out", {.bound = std::max<size_t>((256 << 10) / type.bytes(), 2)});
  Graph graph;
  graph.program("main", [&] {
    repeat(graph.read(graph.variable("items", HostTensor::filled(count, 0))), {graph.filled(type, 0)}, infeed,
           [&](const Tensors& arguments) {
             const Tensor total = arguments[0] + arguments[1];
             enqueue(outfeed, total);
             return Tensors{total};
           });
  });
  const Machine machine = load_machine(machine_name);
  Engine engine(std::make_shared<Executable>(compile(graph, machine)), Device::open(machine));
  infeed.connect(engine);
  outfeed.connect(engine);
  engine.load();

  for (const int all : {items, 10 * items}) {
    engine.write_tensor("items", HostTensor::filled(count, all));
    const double seconds = seconds_for([&] {
      auto run = engine.run_async();
      int64_t seen = 0;
      for (bool done = false; !done;) {
        done = run.wait_for(std::chrono::microseconds(500)) == std::future_status::ready;
        const HostTensor rows = outfeed.dequeue()[0];
        for (int64_t row = 1; row <= rows.shape()[0]; ++row) require(rows.integer(row * elements - 1) == ++seen);
      }
      run.get();
      require(seen == all);
    });
    fmt::print("{:>7} items of {:>7} bytes on {:<5}: {:>7.0f} items/s, {:>5.0f} MB/s each way, peak memory {:.1f} MB\n",
               all, type.bytes(), machine_name, all / seconds, static_cast<double>(all * type.bytes()) / seconds / 1e6,
               peak_megabytes(::getpid()) + peak_megabytes(engine.device().process_id()));
  }
}

void all_reduce(int64_t bytes) {
  const Machine pod = load_machine("pod16");
  const auto chips = static_cast<double>(pod.chips);
  const TensorType type{DataType::float32, {bytes / 4}};
  Graph graph(pod.chips);
  const Variable x = graph.variable("x", HostTensor::filled(type, 1));
  graph.program("main", [&] { graph.assign(x, replicated_all_reduce(graph.read(x))); });
  Engine engine(std::make_shared<Executable>(compile(graph, pod)), Device::open(pod));
  engine.load();
  Cycles cycles;
  const double wall = seconds_for([&] { cycles = engine.run().total(); });
  require(std::ranges::count(engine.read_tensor("x", 5).reals(), chips) == type.elements());
  const double ring_seconds =
      2 * (chips - 1) / chips * static_cast<double>(bytes) / (2 * static_cast<double>(pod.link.rail_rate));
  fmt::print(
      "all-reduce of {:>8} bytes on pod16: {:>6} cycles, {:>5.1f} us, {:>4.1f}% of a two-way ring's raw rate, in "
      "{:.2f} s\n",
      bytes, cycles.value, 1e6 * pod.seconds(cycles), 100 * ring_seconds / pod.seconds(cycles), wall);
}

}  // namespace

int main() {
  try {
    feed_through("small", 16, 30'000);
    feed_through("small", 1 << 18, 200);
    feed_through("mk2", 1 << 20, 30);
    for (const int64_t bytes : {64, 16'000, 1'000'000, 16'000'000}) all_reduce(bytes);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
