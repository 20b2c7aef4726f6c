#include "tools/bench/bench.hpp"

#include <random>

#include "support/error.hpp"

namespace ipusim::bench {

Measurement measure(Workload workload, const std::shared_ptr<Device>& device) {
  Engine engine(std::make_shared<Executable>(std::move(workload.executable)), device);
  if (workload.connect) workload.connect(engine);
  const RunCounters once = engine.run("1"), twice = engine.run("2");
  const Cycles cycles = twice.total() - once.total();
  RunCounters added{
      .compute = cycles, .chip_picojoules = twice.chip_picojoules - once.chip_picojoules, .activity = twice.activity};
  added.activity -= once.activity;
  if (!workload.check(engine)) throw ApplicationError("the bench's data came out wrong");
  const double seconds = device->machine().seconds(cycles);
  return {cycles, seconds, workload.amount / seconds, workload.flops ? "flops_per_second" : "bytes_per_second",
          costs_of(device->machine(), added)};
}

const isa::MatrixForm& product_form(DataType weights) {
  for (const DataType sums : {DataType::float16, DataType::float32}) {
    if (const auto* form = isa::find_matrix_form(is_float(weights) ? weights : DataType::float16, weights, sums))
      return *form;
  }
  throw InputError("the matrix unit has no form for weights of {}", name_of(weights));
}

HostTensor noise(int64_t bytes, uint64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<uint64_t> words(ceil_div(bytes, 8));
  for (uint64_t& word : words) word = random();
  return {{DataType::uint8, {bytes}}, Blob::owning(std::move(words)).part(0, bytes)};
}

HostTensor small_numbers(const TensorType& type, uint64_t seed) {
  std::vector<double> values = noise(type.elements(), seed).reals();
  for (double& value : values) value = static_cast<int>(value) % 3 - 1;
  return HostTensor::from_reals(type, values);
}

std::vector<tiles::Location> first_tiles(const Machine& machine, int64_t count) {
  const int64_t most = machine.chip.tiles * (machine.chips != 0 ? machine.chips : max_chips);
  if (count > most) throw InputError("the machine '{}' has no {} tiles, but at most {}", machine.name, count, most);
  std::vector<tiles::Location> locations(count);
  for (int64_t tile = 0; tile < count; ++tile)
    locations[tile] = {ChipId{tile / machine.chip.tiles}, TileId{tile % machine.chip.tiles}};
  return locations;
}

}  // namespace ipusim::bench
