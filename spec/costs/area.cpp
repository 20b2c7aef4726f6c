#include "spec/costs/area.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "spec/machine/reader.hpp"

namespace ipusim {
namespace {

/// The area of so many of a thing, in square millimetres.
double area_for(double count, int64_t each) { return count * static_cast<double>(each) / 1e12; }
double area_for(int64_t count, int64_t each) { return area_for(static_cast<double>(count), each); }

/// The size of the matrix unit's array, in float16 multiply-adds a cycle. The formats share the multipliers of the one
/// that needs the most, and each of the others adds a part of what it would need alone.
double multipliers_of(const Machine& machine) {
  const Machine::Matrix& unit = machine.matrix;
  const auto scaled = [](int64_t rate, double size) { return static_cast<double>(rate) * size; };
  // A multiplier grows with the product of its operands' widths, and float32 sums double the adders.
  const std::array needs = {scaled(unit.macs_f16, 1),   scaled(unit.macs_mixed, 2), scaled(unit.macs_f32, 4),
                            scaled(unit.macs_bf16, 2),  scaled(unit.macs_fp8, 0.5), scaled(unit.macs_int8, 0.75),
                            scaled(unit.macs_int4, 0.5)};
  const double most = std::ranges::max(needs);
  return most + (std::accumulate(needs.begin(), needs.end(), 0.0) - most) *
                    static_cast<double>(machine.area.further_format) / 1e6;
}

double memory_of_tile(const Machine& machine) {
  return area_for(static_cast<double>(machine.tile.memory) / (1 << 20), machine.area.memory);
}

double logic_of_tile(const Machine& machine) {
  const Machine::Area& area = machine.area;
  // A block of float16 weights has depth_bytes / 2 rows of sum_bytes / 2 weights.
  const int64_t held_bytes = machine.matrix.depth_bytes * machine.matrix.sum_bytes / 2;
  return area_for(int64_t{1}, area.core) + area_for(machine.tile.workers, area.worker) +
         area_for(machine.vector.bytes_per_issue, area.vector_byte) + area_for(multipliers_of(machine), area.mac) +
         area_for(held_bytes, area.weight_byte) + area_for(machine.matrix.weight_bytes_per_cycle, area.load_byte);
}

double built_tiles(const Machine& machine) {
  const auto tiles = static_cast<double>(machine.chip.tiles);
  return machine.area.tiles_per_spare == 0 ? tiles : tiles + tiles / static_cast<double>(machine.area.tiles_per_spare);
}

double area_of_tile(const Machine& machine) { return memory_of_tile(machine) + logic_of_tile(machine); }

Machine reference_for(const Machine& machine) {
  Machine reference = load_machine("mk2");
  reference.area = machine.area;
  return reference;
}

}  // namespace

ChipArea area_of(const Machine& machine) {
  const Machine reference = reference_for(machine);
  const double tiles = built_tiles(machine);
  // Each tile has wires of its own across the whole array, so their length is the array's side.
  const double side = std::sqrt(tiles * area_of_tile(machine) / (built_tiles(reference) * area_of_tile(reference)));
  const auto link_rate = static_cast<double>(machine.link.board_rate + 2 * machine.link.rail_rate) / 1e9;
  return {.memory = tiles * memory_of_tile(machine),
          .logic = tiles * logic_of_tile(machine),
          .exchange = tiles * side * area_for(machine.exchange.bytes_per_cycle, machine.area.exchange_byte),
          .rest = area_for(link_rate, machine.area.link) + area_for(int64_t{1}, machine.area.fixed)};
}

RelativeSizes::RelativeSizes(const Machine& machine) {
  const Machine reference = reference_for(machine);
  tile_memory = memory_of_tile(machine) / memory_of_tile(reference);
  tile_logic = logic_of_tile(machine) / logic_of_tile(reference);
  tile = area_of_tile(machine) / area_of_tile(reference);
  chip = area_of(machine).total() / area_of(reference).total();
}

}  // namespace ipusim
