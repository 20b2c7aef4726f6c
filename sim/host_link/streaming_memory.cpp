#include "sim/host_link/streaming_memory.hpp"

#include <utility>

namespace ipusim::sim {

StreamingMemory::StreamingMemory(const sc_core::sc_module_name& name, const Machine& machine, HostMemoryPort& host)
    : sc_module(name), machine_(machine), host_(host) {
  data.register_b_transport(this, &StreamingMemory::transport);
}

void StreamingMemory::attach(blocks::Replacements& replacements) {
  for (ChipId chip; chip.value < machine_.chips; ++chip.value) {
    if (auto* design = replacements.streaming_memory(chip)) banks_.push_back({design});
  }
}

void StreamingMemory::begin_run(uint64_t table, uint64_t buffers) {
  table_ = table;
  buffers_ = buffers;
  free_ = {};
  for (Bank& bank : banks_) bank.unbooked = {};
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
  Cycles& free = free_at(chip);
  free = std::max(free, time) + (banks_.empty() ? machine_.cycles_for(bytes, machine_.streaming_memory.rate)
                                                : std::exchange(banks_[chip.value].unbooked, {}));
  return free + machine_.cycles_in(machine_.streaming_memory.latency);
}

void StreamingMemory::transport(int /*port*/, tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  respond(payload, [&](uint64_t address, std::span<std::byte> bytes, bool write) {
    const ChipId chip{address >> chip_shift};
    if (chip.value >= machine_.chips || !contains(address - address_of(chip, 0), bytes.size())) return false;
    if (write) memory_.write(address, bytes);
    if (!write && !memory_.read(address, bytes)) return false;
    if (!banks_.empty()) access_rtl(chip, address - address_of(chip, 0), bytes, write);
    return true;
  });
}

/// The model's own copy only tells which bytes were written.
void StreamingMemory::access_rtl(ChipId chip, uint64_t offset, std::span<std::byte> bytes, bool write) {
  Bank& bank = banks_[chip.value];
  try {
    bank.unbooked += bank.design->access(offset, bytes, write, free_at(chip) + bank.unbooked);
  } catch (const Trap&) {
    // The design is made anew, without its contents.
    discard(chip, 0, uint64_t{1} << chip_shift);
    throw;
  }
}

}  // namespace ipusim::sim
