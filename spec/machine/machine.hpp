#pragma once

/// @file
/// The description of a simulated system, which the simulator and the compiler share.

#include <cstdint>
#include <string>
#include <vector>

#include "spec/isa/matrix.hpp"
#include "spec/machine/chip_set.hpp"
#include "spec/machine/injected_fault.hpp"
#include "spec/machine/rtl_setup.hpp"
#include "spec/units.hpp"

namespace ipusim {

/// Every size, rate and latency of a simulated system. docs/machines.md gives each field's meaning and range.
/// Sizes are in bytes, clocks in hertz, times in picoseconds and rates in bytes a second. Energies are in attojoules,
/// powers in microwatts, areas in square nanometres, and fractions in millionths.
struct Machine {
  /// The shipped name or the file that it was read from, for messages.
  std::string name;
  /// The number of chips. Zero leaves it open: a private device then gets as many as its program needs.
  int64_t chips = 0;
  /// How the chips are linked to each other.
  enum Topology { ladder, torus };
  int64_t topology = ladder;

  /// The number of tiles in a chip, its clock, and how its tiles are arranged in columns and islands.
  struct Chip {
    int64_t tiles, clock, tiles_per_column, tiles_per_island;
  } chip{};
  /// Each tile's memory, its number of worker threads, and the issue slots that a division takes.
  struct Tile {
    int64_t memory, workers, divide_issues;
  } tile{};
  /// The width of each tile's vector unit, and its costs in issue slots.
  struct Vector {
    int64_t bytes_per_issue, start_issues, function_issues, half_function_issues;
  } vector{};
  using Matrix = isa::MatrixUnit;
  Matrix matrix{};
  /// The bandwidth and latencies of the exchange, the fabric that moves data between the tiles of a chip.
  struct Exchange {
    int64_t bytes_per_cycle, base_cycles, island_cycles, column_cycles, descriptor_cycles, broadcast_factor,
        broadcast_tiles;
  } exchange{};
  /// The latencies of a sync, which is a barrier between tiles.
  struct Sync {
    int64_t base_cycles, column_cycles, hop_latency, island_cycles;
  } sync{};
  /// The latency and bandwidths of the link to the host, and how many chips share one.
  struct Host {
    int64_t latency, rate_in, rate_out, chips_per_link;
  } host{};
  /// The bandwidths, latencies and packet protocol of the links between chips.
  struct Link {
    int64_t board_rate, rail_rate, entry_latency, board_latency, rail_latency, packet_bytes, header_bytes,
        packet_cycles, max_retries, training_time, group_chips, gateway_rate, gateway_latency, packet_interval, credits;
  } link{};
  /// The size and speed of the off-chip memory that holds remote buffers.
  struct StreamingMemory {
    int64_t size, rate, latency, burst_bytes;
  } streaming_memory{};
  /// The clock of the board controller, and the times of a reset and of the watchdog.
  struct Board {
    int64_t clock, reset_time, watchdog;
  } board{};
  /// The coefficients of docs/energy.md. They change no result and no cycle count.
  struct Energy {
    int64_t activity, clock, voltage_slope;
    int64_t mac_f32, mac_f16, mac_mixed, mac_bf16, mac_fp8, mac_int8, mac_int4;
    int64_t vector_word, vector_half, vector_function, instruction, tile_cycle, sram_byte;
    int64_t fabric_byte, fabric_island, fabric_column, link_byte, host_byte, streaming_memory_byte;
  } energy{};
  /// A chip's idle power, and the power above which a run's costs carry a warning.
  struct Power {
    int64_t idle, limit;
  } power{};
  /// The coefficients from which a chip's area is estimated.
  struct Area {
    int64_t tiles_per_spare, memory, core, worker, vector_byte, mac, further_format, weight_byte, load_byte;
    int64_t exchange_byte, link, fixed;
  } area{};

  /// The settings of one device beyond its design: firmware, logs, injected faults and RTL blocks. Executables do not
  /// store them. Paths are absolute, or empty.
  struct Setup {
    std::string tile_firmware, board_firmware, traffic_log, instruction_log;
    std::vector<TilePlace> logged_tiles = {{}};
    std::vector<InjectedFault> faults;
    RtlSetup rtl;
    /// The first and the last cycle of the instruction logs.
    std::array<int64_t, 2> log_window = RtlSetup().window;
  } setup;

  /// Converts cycles of the chip's clock to seconds.
  [[nodiscard]] double seconds(Cycles cycles) const {
    return static_cast<double>(cycles.value) / static_cast<double>(chip.clock);
  }
  /// Converts picoseconds to cycles of the chip's clock, rounding up.
  [[nodiscard]] Cycles cycles_in(int64_t picoseconds) const { return cycles_for(picoseconds, 1'000'000'000'000); }
  /// Returns the cycles that `amount` units take at `rate` units a second, rounded up.
  [[nodiscard]] Cycles cycles_for(int64_t amount, int64_t rate) const {
    return Cycles{(static_cast<__int128_t>(amount) * chip.clock + rate - 1) / rate};
  }
};

}  // namespace ipusim
