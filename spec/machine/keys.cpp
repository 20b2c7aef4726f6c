#include "spec/machine/keys.hpp"

#include <algorithm>
#include <array>

#include "support/error.hpp"
#include "support/suggestion.hpp"

namespace ipusim {
namespace {

using enum Dimension;
using enum MachineKey::Role;

constexpr int64_t mega = 1'000'000;
constexpr int64_t tera = mega * mega;
constexpr int64_t microjoule = tera;
/// 100,000 mm2, which is more than a whole wafer.
constexpr int64_t wafer = 100'000 * tera;
// In the order of Machine::Topology.
constexpr std::array<std::string_view, 2> topologies = {"ladder", "torus"};

// A key's path in YAML is its member's path in Machine.
#define KEY(member) #member, [](Machine & machine) -> int64_t& { return machine.member; }

constexpr auto keys = std::to_array<MachineKey>({
    {KEY(chips), count, 1, max_chips, extent},
    {KEY(topology), count, 0, 1, structure, 1, topologies},
    {KEY(chip.tiles), count, 1, 8192, structure},
    {KEY(chip.clock), frequency, mega, 100'000 * mega},
    {KEY(chip.tiles_per_column), count, 1, 8192},
    {KEY(chip.tiles_per_island), count, 1, 8192},
    {KEY(tile.memory), size, 16 << 10, 8 << 20, structure, 16},
    {KEY(tile.workers), count, 1, 16, structure},
    {KEY(tile.divide_issues), count, 1, 1000},
    {KEY(vector.bytes_per_issue), count, 4, 1024, timing, 4},
    {KEY(vector.start_issues), count, 1, 1000},
    {KEY(vector.function_issues), count, 1, 1000},
    {KEY(vector.half_function_issues), count, 1, 1000},
    {KEY(matrix.macs_f32), count, 1, 65536},
    {KEY(matrix.macs_f16), count, 1, 65536},
    {KEY(matrix.macs_mixed), count, 1, 65536},
    {KEY(matrix.macs_bf16), count, 0, 65536},
    {KEY(matrix.macs_fp8), count, 0, 65536},
    {KEY(matrix.macs_int8), count, 0, 65536},
    {KEY(matrix.macs_int4), count, 0, 65536},
    {KEY(matrix.start_issues), count, 1, 1000},
    {KEY(matrix.weight_bytes_per_cycle), count, 1, 65536},
    {KEY(matrix.depth_bytes), count, 4, 1024, timing, 4},
    {KEY(matrix.columns), count, 1, 256},
    {KEY(matrix.sum_bytes), count, 4, 1024, timing, 4},
    {KEY(matrix.launch_issues), count, 1, 1000},
    {KEY(matrix.block_issues), count, 0, 1000},
    {KEY(matrix.line_issues), count, 0, 1000},
    {KEY(matrix.few_taps), count, 1, 64},
    {KEY(matrix.few_channels), count, 1, 64},
    {KEY(matrix.few_sum_bytes), count, 4, 256, timing, 4},
    {KEY(exchange.bytes_per_cycle), count, 1, 1024},
    {KEY(exchange.broadcast_factor), count, 1, 16},
    {KEY(exchange.broadcast_tiles), count, 2, 8192},
    {KEY(exchange.base_cycles), count, 1, 100'000},
    {KEY(exchange.island_cycles), count, 0, 1000},
    {KEY(exchange.column_cycles), count, 0, 1000},
    {KEY(exchange.descriptor_cycles), count, 0, 1000},
    {KEY(sync.base_cycles), count, 1, 100'000},
    {KEY(sync.island_cycles), count, 0, 1000},
    {KEY(sync.column_cycles), count, 0, 1000},
    {KEY(sync.hop_latency), Dimension::time, 0, tera / 1000},
    {KEY(host.latency), Dimension::time, 0, tera / 10},
    {KEY(host.rate_in), rate, mega, 100 * tera},
    {KEY(host.rate_out), rate, mega, 100 * tera},
    {KEY(host.chips_per_link), count, 1, max_chips},
    {KEY(link.board_rate), rate, mega, 100 * tera},
    {KEY(link.rail_rate), rate, mega, 100 * tera},
    {KEY(link.entry_latency), Dimension::time, 0, tera / 1000},
    {KEY(link.board_latency), Dimension::time, 0, tera / 1000},
    {KEY(link.rail_latency), Dimension::time, 0, tera / 1000},
    {KEY(link.packet_bytes), count, 16, 65536, timing, 4},
    {KEY(link.header_bytes), count, 0, 1024},
    {KEY(link.packet_cycles), count, 0, 1000},
    {KEY(link.packet_interval), Dimension::time, 0, mega},
    {KEY(link.credits), count, 1, mega},
    {KEY(link.max_retries), count, 0, 1000},
    {KEY(link.training_time), Dimension::time, 0, tera / 1000},
    {KEY(link.group_chips), count, 4, max_chips, timing, 4},
    {KEY(link.gateway_rate), rate, mega, 100 * tera},
    {KEY(link.gateway_latency), Dimension::time, 0, tera / 1000},
    {KEY(streaming_memory.size), size, 0, int64_t{1} << 44},
    {KEY(streaming_memory.rate), rate, mega, 100 * tera},
    {KEY(streaming_memory.latency), Dimension::time, 0, tera / 10},
    {KEY(streaming_memory.burst_bytes), count, 1, 4096},
    {KEY(board.clock), frequency, mega, 10'000 * mega},
    {KEY(board.reset_time), Dimension::time, 0, tera / 1000},
    {KEY(board.watchdog), Dimension::time, mega, tera / 10},
    {KEY(energy.activity), fraction, 0, mega, cost},
    {KEY(energy.clock), frequency, mega, 100'000 * mega, cost},
    {KEY(energy.voltage_slope), fraction, 0, mega, cost},
    {KEY(energy.mac_f32), energy, 0, microjoule, cost},
    {KEY(energy.mac_f16), energy, 0, microjoule, cost},
    {KEY(energy.mac_mixed), energy, 0, microjoule, cost},
    {KEY(energy.mac_bf16), energy, 0, microjoule, cost},
    {KEY(energy.mac_fp8), energy, 0, microjoule, cost},
    {KEY(energy.mac_int8), energy, 0, microjoule, cost},
    {KEY(energy.mac_int4), energy, 0, microjoule, cost},
    {KEY(energy.vector_word), energy, 0, microjoule, cost},
    {KEY(energy.vector_half), energy, 0, microjoule, cost},
    {KEY(energy.vector_function), energy, 0, microjoule, cost},
    {KEY(energy.instruction), energy, 0, microjoule, cost},
    {KEY(energy.tile_cycle), energy, 0, microjoule, cost},
    {KEY(energy.sram_byte), energy, 0, microjoule, cost},
    {KEY(energy.fabric_byte), energy, 0, microjoule, cost},
    {KEY(energy.fabric_island), energy, 0, microjoule, cost},
    {KEY(energy.fabric_column), energy, 0, microjoule, cost},
    {KEY(energy.link_byte), energy, 0, microjoule, cost},
    {KEY(energy.host_byte), energy, 0, microjoule, cost},
    {KEY(energy.streaming_memory_byte), energy, 0, microjoule, cost},
    {KEY(power.idle), power, 0, tera, cost},
    {KEY(power.limit), power, 1000, tera, cost},
    {KEY(area.tiles_per_spare), count, 0, 8192, cost},
    {KEY(area.memory), area, 1, wafer, cost},
    {KEY(area.core), area, 1, wafer, cost},
    {KEY(area.worker), area, 1, wafer, cost},
    {KEY(area.vector_byte), area, 1, wafer, cost},
    {KEY(area.mac), area, 1, wafer, cost},
    {KEY(area.further_format), fraction, 0, mega, cost},
    {KEY(area.weight_byte), area, 0, wafer, cost},
    {KEY(area.load_byte), area, 0, wafer, cost},
    {KEY(area.exchange_byte), area, 0, wafer, cost},
    {KEY(area.link), area, 0, wafer, cost},
    {KEY(area.fixed), area, 0, wafer, cost},
});

#undef KEY

std::string keys_as_yaml(const Machine& machine, bool with_costs) {
  std::string text;
  for (const MachineKey& key : keys) {
    const int64_t value = key.get(machine);
    const bool left_open = key.role == extent && value == 0;
    if (!left_open && (with_costs || key.role != cost)) text += fmt::format("{}: {}\n", key.path, key.format(value));
  }
  return text;
}

}  // namespace

int64_t MachineKey::get(const Machine& machine) const {
  return field(const_cast<Machine&>(machine));  // Only read.
}

void MachineKey::set(Machine& machine, std::string_view text) const {
  if (!words.empty()) {
    const auto word = std::ranges::find(words, text);
    if (word == words.end())
      throw InputError("unknown value '{}'; {}", text,
                       suggestion(text, std::vector<std::string>(words.begin(), words.end())));
    field(machine) = word - words.begin();
    return;
  }
  const int64_t value = parse_quantity(text, dimension, std::clamp(get(machine), least, most));
  if (value < least || value > most) {
    throw InputError("'{}' is out of range; use a value from {} to {}", text, format(least), format(most));
  }
  if (value % multiple_of != 0) {
    throw InputError("'{}' is not a multiple of {}; did you mean '{}'?", text, format(multiple_of),
                     format(round_up(value, multiple_of)));
  }
  field(machine) = value;
}

std::string MachineKey::format(int64_t value) const {
  return words.empty() ? format_quantity(value, dimension) : std::string(words[value]);
}

std::span<const MachineKey> machine_keys() { return keys; }

std::string to_yaml(const Machine& machine) { return keys_as_yaml(machine, true); }

std::string to_yaml_without_costs(const Machine& machine) { return keys_as_yaml(machine, false); }

std::vector<std::string> structural_differences(const Machine& program, const Machine& device) {
  std::vector<std::string> differences;
  for (const MachineKey& key : keys) {
    if (key.role != structure || key.get(program) == key.get(device)) continue;
    differences.push_back(fmt::format("{} is {} in the executable and {} on the device", key.path,
                                      key.format(key.get(program)), key.format(key.get(device))));
  }
  return differences;
}

}  // namespace ipusim
