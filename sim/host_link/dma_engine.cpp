#include "sim/host_link/dma_engine.hpp"

#include <utility>

#include "sim/base/clock.hpp"
#include "sim/chip/chip.hpp"
#include "support/internal_error.hpp"

namespace ipusim::sim {

DmaEngine::DmaEngine(const sc_core::sc_module_name& name, const Machine& machine, Chips chips, HostMemoryPort& host,
                     StreamingMemory& remote)
    : sc_module(name), machine_(machine), chips_(chips), host_(host), remote_(remote) {
  remote_data_.bind(remote.data);
  int next_port = 0;
  for (const auto& chip : chips) {
    ports_.push_back(next_port);
    if (chip->here() == nullptr) continue;
    fabrics.bind(chip->here()->fabric.dma);
    ++next_port;
  }
  SC_METHOD(post_step);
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
  host_.thread.cancel(this);
  busy_ = false;
}

void DmaEngine::post_step() {
  host_.thread.post(this, [this] { step(); });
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
      host_.monitor.log.descriptor(descriptor);
      time += transfer(descriptor);
      moved += descriptor.bytes * std::max<uint64_t>(descriptor.tile_count, 1);
    }
    wake_.notify(duration_of(machine_, time) + host_.thread.offset());
  } catch (const Trap& trap) {
    busy_ = false;
    on_fault(trap.fault);
  } catch (const std::exception&) {
    during("simulating a DMA transfer", [] { throw; });
  }
}

Trap DmaEngine::refusal(std::string_view why, ProtocolRule rule) const {
  host_.monitor.broke(rule, "the descriptor at {:#x} {}", next_, why);
  return Trap(FaultCause::bad_command, reg::dma_start.offset, next_);
}

Cycles DmaEngine::transfer(const DmaDescriptor& descriptor) {
  const ChipId chip{descriptor.chip};
  if (descriptor.kind > DmaKind::to_checkpoint) throw refusal("is of no known kind");
  if (chip.value >= chips_.size()) throw refusal("names a chip that does not exist");
  if (descriptor.bytes == 0 || (descriptor.bytes > max_dma_bytes && descriptor.kind != DmaKind::discard_remote))
    throw refusal("has no bytes, or too many");
  if (descriptor.kind >= DmaKind::from_checkpoint) return move_checkpoint(descriptor);
  const bool remote = descriptor.kind >= DmaKind::to_remote && descriptor.kind != DmaKind::from_trace;
  if (!remote && chips_[chip.value]->here() == nullptr) throw refusal("names a chip that another rank simulates");
  if (descriptor.kind == DmaKind::from_trace) return take_trace(descriptor);
  if (remote && !remote_.contains(descriptor.device_address, descriptor.bytes))
    throw refusal("leaves streaming memory");
  if (descriptor.kind == DmaKind::discard_remote) {
    if ((descriptor.device_address | descriptor.bytes) % remote_alignment != 0) throw refusal("is not aligned");
    remote_.discard(chip, descriptor.device_address, descriptor.bytes);
    return {};
  }

  const RemoteControl::Transfer posted(remote_);
  buffer_.resize(std::max<size_t>(buffer_.size(), descriptor.bytes));
  const auto data = std::span(buffer_).first(descriptor.bytes);
  const bool inward = descriptor.kind == DmaKind::to_tiles || descriptor.kind == DmaKind::to_remote;
  const auto command = inward ? tlm::TLM_WRITE_COMMAND : tlm::TLM_READ_COMMAND;
  if (inward) host_.access(descriptor.host_address, data, false, &OutboundThread::transact_in_place);
  if (!remote) {
    reach_tiles(descriptor, command, data);
  } else if (transact(*remote_data_[0], command, RemoteControl::address_of(chip, descriptor.device_address), data)) {
    remote_.complete();
  } else {
    throw Trap(Fault{.cause = FaultCause::unwritten_row, .value = descriptor.device_address, .chip = chip});
  }
  if (!inward) host_.access(descriptor.host_address, data, true, &OutboundThread::transact_in_place);
  return machine_.cycles_for(std::ssize(data), inward ? machine_.host.rate_in : machine_.host.rate_out);
}

Cycles DmaEngine::move_checkpoint(const DmaDescriptor& descriptor) {
  const bool outward = descriptor.kind == DmaKind::from_checkpoint;
  if (outward && descriptor.bytes > checkpoint.size()) throw refusal("reads more than the checkpoint holds");
  // Compressing can add a little, and the state beside the memories is small.
  const double most =
      2.0 * static_cast<double>(machine_.chips) *
      static_cast<double>(machine_.chip.tiles * machine_.tile.memory + machine_.streaming_memory.size + (16 << 20));
  if (!outward && static_cast<double>(checkpoint.size()) > most)
    throw refusal("makes the checkpoint larger than any of this device");
  std::vector<std::byte> data(descriptor.bytes);
  if (outward) checkpoint.take(data);
  host_.access(descriptor.host_address, data, outward, &OutboundThread::transact_in_place);
  if (!outward) checkpoint.add(std::move(data));
  return machine_.cycles_for(static_cast<int64_t>(descriptor.bytes),
                             outward ? machine_.host.rate_out : machine_.host.rate_in);
}

Cycles DmaEngine::take_trace(const DmaDescriptor& descriptor) {
  std::vector<TraceRecord>& trace = chips_[descriptor.chip]->here()->trace.unread();
  const size_t count = descriptor.bytes / sizeof(TraceRecord);
  if (count > trace.size() || descriptor.bytes % sizeof(TraceRecord) != 0)
    throw refusal("is not for whole, unread records");
  host_.access(descriptor.host_address, std::as_writable_bytes(std::span(trace).first(count)), true);
  trace.erase(trace.begin(), trace.begin() + static_cast<ptrdiff_t>(count));
  return machine_.cycles_for(static_cast<int64_t>(descriptor.bytes), machine_.host.rate_out);
}

void DmaEngine::check_known(const DmaDescriptor& descriptor, TileId tile) const {
  const TileMemory& memory = chips_[descriptor.chip]->here()->core(tile).memory();
  const auto address = static_cast<int64_t>(descriptor.device_address), bytes = static_cast<int64_t>(descriptor.bytes);
  if (memory.contains(address, bytes) && !memory.knows(Extent{address, address + bytes}.range()))
    throw Trap(Fault{.cause = FaultCause::unknown_value,
                     .value = descriptor.device_address,
                     .chip = ChipId{descriptor.chip},
                     .tile = tile});
}

void DmaEngine::reach_tiles(const DmaDescriptor& descriptor, tlm::tlm_command command, std::span<std::byte> data) {
  const bool console = descriptor.kind == DmaKind::from_console;
  const bool reads = command == tlm::TLM_READ_COMMAND;
  ChipHealth& health = chips_[descriptor.chip]->health;
  if (!health.ready) throw refusal("is for a chip that is in reset", ProtocolRule::reset_chips_first);
  if (descriptor.tile_count == 0 || (reads && descriptor.tile_count != 1)) throw refusal("has a wrong number of tiles");
  if (descriptor.tile + descriptor.tile_count > machine_.chip.tiles) throw refusal("names a tile that does not exist");
  if (!console && descriptor.device_address - isa::memory_base >= uint64_t{1} << 31)
    throw refusal("leaves tile memory");
  if (!console && tiles_run())
    host_.monitor.broke(ProtocolRule::leave_running_tiles_alone, "the descriptor at {:#x} came during a run", next_);
  for (TileId tile{descriptor.tile}; tile.value < uint32_t{descriptor.tile} + descriptor.tile_count; ++tile.value) {
    if (reads && !console) health.check_read(tile, descriptor.device_address, data.size());
    if (reads && !console) check_known(descriptor, tile);
    const uint64_t address =
        ExchangeFabric::dma_address(tile, console ? Tile::console_port : descriptor.device_address);
    if (!transact(*fabrics[ports_[descriptor.chip]], command, address, data))
      throw refusal(console ? "reads more than the console holds" : "leaves tile memory");
    if (!reads) health.note_write(tile, descriptor.device_address, data.size());
  }
}

}  // namespace ipusim::sim
