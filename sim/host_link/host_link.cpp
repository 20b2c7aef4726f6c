#include "sim/host_link/host_link.hpp"

#include <algorithm>

#include "sim/clock.hpp"
#include "spec/machine/keys.hpp"

namespace ipusim::sim {

HostLink::HostLink(const sc_core::sc_module_name& name, const Machine& machine, Sequencer& sequencer,
                   std::span<const std::unique_ptr<Chip>> chips)
    : sc_module(name),
      host_memory("host_memory", config),
      streaming_memory("streaming_memory", machine, host_memory),
      dma("dma", machine, host_memory, streaming_memory),
      streams("streams", machine, host_memory),
      machine_(machine),
      sequencer_(sequencer),
      chips_(chips),
      description_(to_yaml(machine)),
      msix_table_(pci::size_of(pci::Region::msix)) {
  target.register_b_transport(this, &HostLink::transport);
  SC_METHOD(alarm_expired);
  sensitive << alarm_;
  dont_initialize();

  sequencer.hooks = {.interrupt = [this](uint64_t bits) { raise(bits); },
                     .run_begins =
                         [this](Cycles time) {
                           streams.begin_run(registers_[reg::stream_table], registers_[reg::stream_count], time);
                           streaming_memory.begin_run(registers_[reg::remote_table], registers_[reg::remote_count]);
                         },
                     .output_delivered = [this] { return streams.delivered(); },
                     .resting = [this] { return streams.resting(); }};
  dma.on_done = [this] {
    alarm_.cancel();
    raise(reg::interrupts_dma);
    sequencer_.poke();
  };
  dma.trace_of = [this](ChipId chip) -> std::vector<TraceRecord>& { return chips_[chip.value]->unread_trace(); };
  dma.on_fault = [this](const Fault& fault) {
    alarm_.cancel();
    sequencer_.fail(fault);
    raise(reg::interrupts_dma_error);
  };
  streams.on_wait = [this](uint64_t ring) {
    registers_[reg::stream_waiting] = ring + 1;
    raise(reg::interrupts_stream);
  };
  streams.on_large_item = [this] { raise(reg::interrupts_stream); };
  wire_status();
  wire_commands();
  description_.resize(pci::size_of(pci::Region::description));
}

void HostLink::wire_status() {
  registers_.show(reg::description_bytes, [bytes = description_.size()] { return bytes; });
  registers_.show(reg::clock, [this] { return cycles_since_power_on(machine_).value; });
  registers_.show(reg::state, [this] { return static_cast<uint64_t>(sequencer_.state()); });

  registers_.show(reg::tile_exit_code,
                  [this] { return selected_tile() != nullptr ? selected_tile()->exit_code() : 0; });
  registers_.show(reg::tile_console_bytes,
                  [this] { return selected_tile() != nullptr ? selected_tile()->console().size() : 0; });
  registers_.show(reg::trace_bytes, [this] {
    const ChipId chip = pci::selected_chip(registers_[reg::tile_select]);
    return chip.value < chips_.size() ? chips_[chip.value]->unread_trace().size() * sizeof(TraceRecord) : 0;
  });
  registers_.show(reg::console_pending, [this] { return first_pending_console(); });

  registers_.show(reg::run_cycles, [this] { return sequencer_.counters().total().value; });
  registers_.show(reg::run_compute, [this] { return sequencer_.counters().compute.value; });
  registers_.show(reg::run_exchange, [this] { return sequencer_.counters().exchange.value; });
  registers_.show(reg::run_sync, [this] { return sequencer_.counters().sync.value; });
  registers_.show(reg::run_host, [this] { return sequencer_.counters().host.value; });
  registers_.show(reg::run_instructions, [this] { return sequencer_.counters().instructions; });
  registers_.show(reg::run_syncs, [this] { return sequencer_.counters().syncs; });
  registers_.show(reg::run_exchange_bytes, [this] { return sequencer_.counters().exchange_bytes; });

  const Fault& fault = sequencer_.fault();
  registers_.show(reg::fault_cause, [&fault] { return static_cast<uint64_t>(fault.cause); });
  registers_.show(reg::fault_tile, [&fault] { return pci::tile_selector(fault.chip, fault.tile); });
  registers_.show(reg::fault_context, [&fault] { return fault.context; });
  registers_.show(reg::fault_pc, [&fault] { return fault.pc.value; });
  registers_.show(reg::fault_value, [&fault] { return fault.value; });
  registers_.show(reg::fault_detail, [&fault] { return fault.detail; });
}

void HostLink::wire_commands() {
  registers_.on_write(reg::control, [this](uint64_t command) { control(command); });
  registers_.on_write(reg::interrupt_enable, [this](uint64_t) { signal_if_enabled(registers_[reg::interrupts]); });
  registers_.on_write(reg::alarm, [this](uint64_t cycles) { set_alarm(cycles); });
  registers_.on_write(reg::sync_release, [this](uint64_t syncs) {
    if (syncs == 0 || !require(sequencer_.state() == DeviceState::at_host_sync, reg::sync_release)) return;
    sequencer_.release_host(syncs, run_settings());
  });
  registers_.on_write(reg::dma_start, [this](uint64_t count) {
    if (dma.busy() || count > DmaEngine::max_descriptors)
      return dma.on_fault({FaultCause::bad_command, reg::dma_start.offset});
    if (count == 0) return;
    set_alarm(registers_[reg::dma_timeout]);
    dma.start(registers_[reg::dma_list], count);
  });
  registers_.on_write(reg::stream_doorbell, [this](uint64_t) { look_at_rings(); });
}

void HostLink::transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  respond(payload, [&](uint64_t address, std::span<std::byte> data, bool write) {
    const auto region = static_cast<pci::Region>(address >> 32);
    const uint64_t offset = address & 0xffffffff;
    if (offset + data.size() > pci::size_of(region)) return false;
    switch (region) {
      case pci::Region::registers: return registers_.access(offset, data, write);
      case pci::Region::description:
        return write || access_storage(std::as_writable_bytes(std::span(description_)), offset, data, false);
      case pci::Region::msix: return access_storage(msix_table_, offset, data, write);
      case pci::Region::config: config.access(offset, data, write); return true;
    }
    return false;
  });
}

void HostLink::reset() {
  clear();
  streaming_memory.clear();
  config = {};
  std::ranges::fill(msix_table_, std::byte{});
}

void HostLink::control(uint64_t command) {
  if ((command & reg::control_discard) != 0) streaming_memory.clear();
  if ((command & reg::control_clear) != 0) return clear();
  if ((command & reg::control_stop) != 0) {
    sequencer_.stop();
    dma.cancel();
    alarm_.cancel();
    registers_[reg::stream_waiting] = 0;
  }
  if ((command & reg::control_start) != 0) start_tiles();
  if ((command & reg::control_drain) != 0) streams.drain();
  if ((command & reg::control_give_up) != 0) streams.give_up(registers_[reg::stream_waiting] - 1);
  if ((command & (reg::control_drain | reg::control_give_up)) != 0) look_at_rings();
}

void HostLink::look_at_rings() {
  registers_[reg::stream_waiting] = 0;
  sequencer_.poke();
}

void HostLink::set_alarm(uint64_t cycles) {
  // Bounded so that no alarm can overflow SystemC's time.
  const auto an_hour = static_cast<uint64_t>(3600 * machine_.chip.clock);
  alarm_.cancel();
  if (cycles != 0) alarm_.notify(duration_of(machine_, Cycles{std::min(cycles, an_hour)}));
}

void HostLink::start_tiles() {
  const uint64_t chips = registers_[reg::active_chips];
  const uint64_t tiles = registers_[reg::active_tiles];
  const bool exist =
      chips >= 1 && chips <= chips_.size() && tiles >= 1 && std::cmp_less_equal(tiles, machine_.chip.tiles);
  if (!require(exist && sequencer_.state() == DeviceState::idle, reg::control)) return;
  sequencer_.start(chips, tiles, TileAddress{registers_[reg::entry]}, run_settings());
}

void HostLink::clear() {
  sequencer_.stop();
  dma.cancel();
  alarm_.cancel();
  registers_.reset();
  for (const auto& chip : chips_) chip->clear();
}

bool HostLink::require(bool allowed, const Register& reg) {
  if (!allowed) sequencer_.fail({FaultCause::bad_command, reg.offset});
  return allowed;
}

Sequencer::RunSettings HostLink::run_settings() {
  return {static_cast<uint32_t>(registers_[reg::host_word]), Cycles{registers_[reg::cycle_limit]},
          registers_[reg::trace] != 0};
}

TileCore* HostLink::selected_tile() {
  const ChipId chip = pci::selected_chip(registers_[reg::tile_select]);
  const TileId tile = pci::selected_tile(registers_[reg::tile_select]);
  return chip.value < chips_.size() && tile.value < machine_.chip.tiles ? &chips_[chip.value]->core(tile) : nullptr;
}

uint64_t HostLink::first_pending_console() const {
  for (const auto& chip : chips_) {
    for (uint32_t tile = 0; tile < chip->active_tiles(); ++tile) {
      if (!chip->core(TileId{tile}).console().empty()) return pci::tile_selector(chip->id(), TileId{tile}) + 1;
    }
  }
  return 0;
}

void HostLink::raise(uint64_t bits) {
  registers_[reg::interrupts] |= bits;
  signal_if_enabled(bits);
}

void HostLink::signal_if_enabled(uint64_t bits) {
  uint32_t vector = 0;
  if ((bits & registers_[reg::interrupt_enable]) != 0) tlm_write(interrupt[0], 0, storage_of(vector));
}

}  // namespace ipusim::sim
