#include "sim/host_link/streaming_memory.hpp"

#include <utility>

#include "sim/base/clock.hpp"
#include "support/error.hpp"

namespace ipusim::sim {

StreamingMemory::StreamingMemory(const sc_core::sc_module_name& name, const Machine& machine, HostMemoryPort& host)
    : sc_module(name), machine_(machine), host_(host) {
  data.register_b_transport(this, &StreamingMemory::transport);
}

void StreamingMemory::attach(blocks::Replacements& replacements) {
  for (ChipId chip; chip.value < machine_.chips; ++chip.value) {
    if (auto* design = replacements.streaming_memory(chip)) designs_.push_back(design);
  }
}

void StreamingMemory::end_of_elaboration() {
  if (socket.size() > 0 && !designs_.empty())
    throw InputError(
        "the machine has rtl.streaming_memory, and the socket streaming_memory is bound; keep one of them");
}

void StreamingMemory::begin_run(uint64_t table, uint64_t buffers) {
  table_ = table;
  buffers_ = buffers;
  free_ = {};
  extents_.clear();
}

bool StreamingMemory::contains(uint64_t offset, uint64_t bytes) const {
  const auto size = static_cast<uint64_t>(machine_.streaming_memory.size);
  return offset <= size && bytes <= size - offset;
}

uint64_t StreamingMemory::locate(ChipId chip, uint32_t buffer, int32_t row, uint32_t offset, uint32_t bytes) {
  if (buffer >= buffers_) throw Trap(FaultCause::bad_row, row, buffer);
  auto known = extents_.find(buffer);
  if (known == extents_.end()) {
    known = extents_.emplace(buffer, host_.read<RemoteExtent>(table_ + buffer * sizeof(RemoteExtent))).first;
    latency_ += host_.thread.take_latency();
  }
  const RemoteExtent& extent = known->second;
  if (row < 0 || std::cmp_greater_equal(row, extent.rows) || uint64_t{offset} + bytes > extent.row_bytes ||
      !contains(extent.address, uint64_t{extent.rows} * extent.row_bytes)) {
    throw Trap(FaultCause::bad_row, row, buffer);
  }
  return address_of(chip, extent.address + uint64_t{extent.row_bytes} * row + offset);
}

Cycles StreamingMemory::book(ChipId chip, int64_t bytes, Cycles time) {
  Cycles& free = free_at(chip);
  free = std::max(free, time) + cycles_covering(machine_, latency_) +
         (designs_.empty() ? machine_.cycles_for(bytes, machine_.streaming_memory.rate) : unbooked_);
  return free + machine_.cycles_in(machine_.streaming_memory.latency);
}

void StreamingMemory::transport(int /*port*/, tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  respond(payload, [&](uint64_t address, std::span<std::byte> bytes, bool write) {
    const ChipId chip{address >> chip_shift};
    if (chip.value >= machine_.chips || !contains(address - address_of(chip, 0), bytes.size())) return false;
    if (write) memory_.write(address, bytes);
    if (!write && !memory_.read(address, bytes)) return false;
    if (designs_.empty() && socket.size() == 0) return true;
    pending_chip_ = chip;
    pending_.push_back({address - address_of(chip, 0), bytes, write});
    return true;
  });
}

void StreamingMemory::complete() {
  if (pending_.empty()) return;
  designs_.empty() ? complete_at_socket() : complete_in_rtl();
  pending_.clear();
}

void StreamingMemory::end_transfer() {
  for (const blocks::Access& access : std::exchange(pending_, {})) {
    if (access.write) memory_.forget(address_of(pending_chip_, access.address), access.data.size());
  }
  unbooked_ = {};
  latency_ = sc_core::SC_ZERO_TIME;
}

void StreamingMemory::complete_in_rtl() {
  try {
    unbooked_ += designs_[pending_chip_.value]->access(pending_, free_at(pending_chip_) + unbooked_);
  } catch (const Trap&) {
    // The design is made anew, without its contents.
    discard(pending_chip_, 0, uint64_t{1} << chip_shift);
    throw;
  }
}

void StreamingMemory::complete_at_socket() {
  for (const blocks::Access& access : pending_) {
    const uint64_t address = pending_chip_.value * machine_.streaming_memory.size + access.address;
    if (host_.thread.transact(*socket[0], address, access.data, access.write)) continue;
    complaint_ = fmt::format("the target of the socket streaming_memory refused a {} of {} bytes at {:#x}",
                             access.write ? "write" : "read", access.data.size(), address);
    throw Trap(Fault{.cause = FaultCause::rtl_error, .value = fault_value, .chip = pending_chip_});
  }
  latency_ += host_.thread.take_latency();
}

void StreamingMemory::archive(Archive& archive) {
  std::vector<std::pair<uint32_t, RemoteExtent>> extents(extents_.begin(), extents_.end());
  archive.sequence(extents, [&](auto& entry) {
    archive(entry.first, entry.second.address, entry.second.row_bytes, entry.second.rows);
  });
  extents_ = {extents.begin(), extents.end()};
  archive(free_);
}

}  // namespace ipusim::sim
