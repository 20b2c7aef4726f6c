#include "sim/host_link/dma_engine.hpp"

#include <utility>

#include "sim/chip/exchange_fabric.hpp"
#include "sim/chip/tile.hpp"
#include "sim/clock.hpp"

namespace ipusim::sim {

DmaEngine::DmaEngine(const sc_core::sc_module_name& name, const Machine& machine, HostMemoryPort& host,
                     StreamingMemory& remote)
    : sc_module(name), machine_(machine), host_(host), remote_(remote) {
  remote_data_.bind(remote.data);
  SC_METHOD(step);
  sensitive << wake_;
  dont_initialize();
}

void DmaEngine::start(uint64_t list, uint64_t count) {
  busy_ = true;
  next_ = list;
  remaining_ = count;
  wake_.notify(duration_of(machine_, machine_.cycles_in(machine_.host.latency)));
}

void DmaEngine::cancel() {
  wake_.cancel();
  busy_ = false;
}

void DmaEngine::step() {
  if (remaining_ == 0) {
    busy_ = false;
    return on_done();
  }
  // A long list is done in parts, so that the device goes on answering its host.
  constexpr uint64_t bytes_per_step = 16 << 20;
  Cycles time;
  try {
    for (uint64_t moved = 0; remaining_ > 0 && moved < bytes_per_step; --remaining_, next_ += sizeof(DmaDescriptor)) {
      const auto descriptor = host_.read<DmaDescriptor>(next_);
      time += transfer(descriptor);
      moved += descriptor.bytes * std::max<uint64_t>(descriptor.tile_count, 1);
    }
    wake_.notify(duration_of(machine_, time));
  } catch (const Trap& trap) {
    busy_ = false;
    on_fault(trap.fault);
  }
}

Trap DmaEngine::refusal() const { return Trap(FaultCause::bad_command, reg::dma_start.offset, next_); }

Cycles DmaEngine::transfer(const DmaDescriptor& descriptor) {
  const ChipId chip{descriptor.chip};
  if (descriptor.kind == DmaKind::from_trace) return take_trace(descriptor);
  const bool remote = descriptor.kind >= DmaKind::to_remote;
  if (descriptor.kind > DmaKind::discard_remote || chip.value >= chips.size() || descriptor.bytes == 0 ||
      (remote && !remote_.contains(descriptor.device_address, descriptor.bytes))) {
    throw refusal();
  }
  if (descriptor.kind == DmaKind::discard_remote) {
    if ((descriptor.device_address | descriptor.bytes) % remote_alignment != 0) throw refusal();
    remote_.discard(chip, descriptor.device_address, descriptor.bytes);
    return {};
  }
  if (descriptor.bytes > max_dma_bytes) throw refusal();

  buffer_.resize(std::max<size_t>(buffer_.size(), descriptor.bytes));
  const auto data = std::span(buffer_).first(descriptor.bytes);
  const bool inward = descriptor.kind == DmaKind::to_tiles || descriptor.kind == DmaKind::to_remote;
  const auto command = inward ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND;
  if (inward) host_.access(descriptor.host_address, data, false);
  if (!remote) {
    reach_tiles(descriptor, command, data);
  } else if (!transact(*remote_data_[0], command, RemoteControl::address_of(chip, descriptor.device_address), data)) {
    throw Trap(Fault{.cause = FaultCause::unwritten_row, .value = descriptor.device_address, .chip = chip});
  }
  if (!inward) host_.access(descriptor.host_address, data, true);
  return machine_.cycles_for(std::ssize(data), inward ? machine_.host.rate_in : machine_.host.rate_out);
}

Cycles DmaEngine::take_trace(const DmaDescriptor& descriptor) {
  if (descriptor.chip >= chips.size()) throw refusal();
  std::vector<TraceRecord>& trace = trace_of(ChipId{descriptor.chip});
  const size_t count = descriptor.bytes / sizeof(TraceRecord);
  if (count == 0 || count > trace.size() || descriptor.bytes % sizeof(TraceRecord) != 0 ||
      descriptor.bytes > max_dma_bytes)
    throw refusal();
  host_.access(descriptor.host_address, std::as_writable_bytes(std::span(trace).first(count)), true);
  trace.erase(trace.begin(), trace.begin() + static_cast<ptrdiff_t>(count));
  return machine_.cycles_for(static_cast<int64_t>(descriptor.bytes), machine_.host.rate_out);
}

void DmaEngine::reach_tiles(const DmaDescriptor& descriptor, tlm::tlm_command command, std::span<std::byte> data) {
  const bool console = descriptor.kind == DmaKind::from_console;
  if ((command == tlm::TLM_READ_COMMAND && descriptor.tile_count != 1) ||
      (!console && descriptor.device_address - isa::memory_base >= uint64_t{1} << 31)) {
    throw refusal();
  }
  for (uint32_t i = 0; i < descriptor.tile_count; ++i) {
    const uint64_t address = ExchangeFabric::dma_address(TileId{descriptor.tile + i},
                                                         console ? Tile::console_port : descriptor.device_address);
    if (!transact(*chips[descriptor.chip], command, address, data)) throw refusal();
  }
}

}  // namespace ipusim::sim
