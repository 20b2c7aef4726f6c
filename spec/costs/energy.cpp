#include "spec/costs/energy.hpp"

#include <cmath>

#include "spec/costs/area.hpp"

namespace ipusim {

EnergyModel::EnergyModel(const Machine& machine) {
  const Machine::Energy& given = machine.energy;
  const auto fraction = [](int64_t millionths) { return static_cast<double>(millionths) / 1e6; };
  const auto clock = static_cast<double>(machine.chip.clock);
  const double voltage = 1 + fraction(given.voltage_slope) * (clock / static_cast<double>(given.clock) - 1);
  const double clocked = voltage * voltage;
  const double with_data = clocked * fraction(given.activity);
  const RelativeSizes sizes(machine);
  // A wire is as long as the side of what it crosses.
  const double across_memory = with_data * std::sqrt(sizes.tile_memory);
  const double across_tiles = with_data * std::sqrt(sizes.tile);

  const auto set = [&](Count count, Energy::Part part, int64_t attojoules, double factor) {
    prices_[static_cast<size_t>(count)] = {part, static_cast<double>(attojoules) / 1e18 * factor};
  };
  using enum Count;
  set(macs_f32, Energy::matrix, given.mac_f32, with_data);
  set(macs_mixed, Energy::matrix, given.mac_mixed, with_data);
  set(macs_f16, Energy::matrix, given.mac_f16, with_data);
  set(macs_bf16, Energy::matrix, given.mac_bf16, with_data);
  for (const Count count : {macs_fp8, macs_fp8_mixed}) set(count, Energy::matrix, given.mac_fp8, with_data);
  for (const Count count : {macs_int8, macs_int8_mixed}) set(count, Energy::matrix, given.mac_int8, with_data);
  for (const Count count : {macs_int4, macs_int4_mixed}) set(count, Energy::matrix, given.mac_int4, with_data);
  for (const Count count : {macs_int8_f32, macs_int4_f32}) set(count, Energy::matrix, given.mac_f32, with_data);
  set(vector_words, Energy::vector, given.vector_word, with_data);
  set(vector_halves, Energy::vector, given.vector_half, with_data);
  set(vector_functions, Energy::vector, given.vector_function, with_data);
  set(instructions, Energy::scalar, given.instruction, with_data);
  set(tile_cycles, Energy::control, given.tile_cycle, clocked * sizes.tile_logic);
  set(sram_bytes, Energy::memory, given.sram_byte, across_memory);
  set(fabric_bytes, Energy::exchange, given.fabric_byte, with_data);
  set(fabric_byte_islands, Energy::exchange, given.fabric_island, across_tiles);
  set(fabric_byte_columns, Energy::exchange, given.fabric_column, across_tiles);
  // What leaves the chip has a supply of its own, and is scrambled, so neither the clock nor the data matters.
  set(link_byte_hops, Energy::links, given.link_byte, 1);
  set(host_bytes, Energy::host, given.host_byte, 1);
  set(streaming_memory_bytes, Energy::streaming_memory, given.streaming_memory_byte, 1);
  const double idle_watts = static_cast<double>(machine.power.idle) / 1e6 * clocked * sizes.chip;
  prices_[static_cast<size_t>(chip_cycles)] = {Energy::idle, idle_watts / clock};
}

Energy EnergyModel::of(const Activity& activity) const {
  Energy energy;
  activity.for_each([&](Count count, int64_t amount) {
    energy.parts[prices_[static_cast<size_t>(count)].part] += joules(count, amount);
  });
  return energy;
}

}  // namespace ipusim
