#include "sim/host_link/dma_engine.hpp"

#include <utility>

#include "sim/chip/exchange_fabric.hpp"
#include "sim/chip/tile.hpp"
#include "sim/clock.hpp"

namespace ipusim::sim {

DmaEngine::DmaEngine(const sc_core::sc_module_name& name, const Machine& machine, HostMemoryPort& host)
    : sc_module(name), machine_(machine), host_(host) {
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
      moved += descriptor.bytes * descriptor.tile_count;
    }
    wake_.notify(duration_of(machine_, time));
  } catch (const Trap& trap) {
    busy_ = false;
    on_fault(trap.fault);
  }
}

Cycles DmaEngine::transfer(const DmaDescriptor& descriptor) {
  const bool inward = descriptor.kind == DmaKind::to_tiles;
  const bool console = descriptor.kind == DmaKind::from_console;
  const Fault refusal{FaultCause::bad_command, reg::dma_start.offset, next_};
  if (descriptor.kind > DmaKind::from_console || descriptor.chip >= chips.size() || descriptor.bytes == 0 ||
      std::cmp_greater(descriptor.bytes, 2 * machine_.tile.memory) || (!inward && descriptor.tile_count != 1) ||
      (!console && descriptor.device_address - isa::memory_base >= uint64_t{1} << 31)) {
    throw Trap(refusal);
  }
  buffer_.resize(std::max<size_t>(buffer_.size(), descriptor.bytes));
  const auto data = std::span(buffer_).first(descriptor.bytes);
  if (inward) host_.access(descriptor.host_address, data, false);
  for (uint32_t i = 0; i < descriptor.tile_count; ++i) {
    const uint64_t address = ExchangeFabric::dma_address(TileId{descriptor.tile + i},
                                                         console ? Tile::console_port : descriptor.device_address);
    if (!transact(*chips[descriptor.chip], inward ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND, address, data)) {
      throw Trap(refusal);
    }
  }
  if (!inward) host_.access(descriptor.host_address, data, true);
  return machine_.cycles_for(std::ssize(data), inward ? machine_.host.rate_in : machine_.host.rate_out);
}

}  // namespace ipusim::sim
