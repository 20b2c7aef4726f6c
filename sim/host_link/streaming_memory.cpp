#include "sim/host_link/streaming_memory.hpp"

#include <utility>

namespace ipusim::sim {

StreamingMemory::StreamingMemory(const sc_core::sc_module_name& name, const Machine& machine, HostMemoryPort& host)
    : sc_module(name), machine_(machine), host_(host) {
  data.register_b_transport(this, &StreamingMemory::transport);
}

void StreamingMemory::begin_run(uint64_t table, uint64_t buffers) {
  table_ = table;
  buffers_ = buffers;
  free_ = {};
}

bool StreamingMemory::contains(uint64_t offset, uint64_t bytes) const {
  const auto size = static_cast<uint64_t>(machine_.streaming_memory.size);
  return offset <= size && bytes <= size - offset;
}

uint64_t StreamingMemory::locate(ChipId chip, uint32_t buffer, int32_t row, uint32_t offset, uint32_t bytes) {
  const auto extent =
      buffer < buffers_ ? host_.read<RemoteExtent>(table_ + buffer * sizeof(RemoteExtent)) : RemoteExtent{};
  if (row < 0 || std::cmp_greater_equal(row, extent.rows) || uint64_t{offset} + bytes > extent.row_bytes ||
      !contains(extent.address, uint64_t{extent.rows} * extent.row_bytes)) {
    throw Trap(FaultCause::bad_row, row, buffer);
  }
  return address_of(chip, extent.address + uint64_t{extent.row_bytes} * row + offset);
}

Cycles StreamingMemory::book(ChipId chip, int64_t bytes, Cycles time) {
  Cycles& free = free_[chip.value / machine_.host.chips_per_link];
  free = std::max(free, time) + machine_.cycles_for(bytes, machine_.streaming_memory.rate);
  return free + machine_.cycles_in(machine_.streaming_memory.latency);
}

void StreamingMemory::transport(int /*port*/, tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  respond(payload, [&](uint64_t address, std::span<std::byte> bytes, bool write) {
    const ChipId chip{address >> chip_shift};
    if (chip.value >= machine_.chips || !contains(address - address_of(chip, 0), bytes.size())) return false;
    if (write) memory_.write(address, bytes);
    return write || memory_.read(address, bytes);
  });
}

}  // namespace ipusim::sim
