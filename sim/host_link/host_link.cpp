#include "sim/host_link/host_link.hpp"

#include <algorithm>

#include "sim/base/clock.hpp"
#include "spec/machine/keys.hpp"
#include "spec/sync_table.hpp"

namespace ipusim::sim {

HostLink::HostLink(const sc_core::sc_module_name& name, const Machine& machine, Scheduler& scheduler, Chips chips,
                   BoardController& board, OutboundThread& outbound)
    : sc_module(name),
      clock(machine),
      monitor(machine, config, clock),
      msix("msix", config, monitor.log, outbound),
      host_memory("host_memory", config, monitor, outbound),
      streaming_memory("streaming_memory", machine, host_memory),
      dma("dma", machine, chips, host_memory, streaming_memory),
      streams("streams", machine, host_memory),
      machine_(machine),
      scheduler_(scheduler),
      chips_(chips),
      board_(board),
      description_(to_yaml(machine) + to_yaml(Machine::Setup{.tile_firmware = machine.setup.tile_firmware})) {
  target.register_b_transport(this, &HostLink::transport);
  target.register_transport_dbg(this, &HostLink::debug_transport);
  alarm_.on_ring = [this] { raise(reg::interrupts_alarm); };

  scheduler.hooks = {.interrupt = [this](uint64_t bits) { raise(bits); },
                     .run_begins =
                         [this](Cycles time) {
                           streams.begin_run(registers_[reg::stream_table], registers_[reg::stream_count], time);
                           streaming_memory.begin_run(registers_[reg::remote_table], registers_[reg::remote_count]);
                           on_event(InjectedFault::Event::run);
                         },
                     .output_delivered = [this] { return streams.delivered(); },
                     .resting = [this]() -> const ChipSet& { return streams.resting(); },
                     .gateway_times =
                         [this](ChipId chip) {
                           return Scheduler::GatewayTimes{streams.link_free(chip, false), streams.link_free(chip, true),
                                                          streaming_memory.free_at(chip), streams.delivered()};
                         },
                     .book_gateway =
                         [this](ChipId chip, const Scheduler::GatewayTimes& times) {
                           const auto book = [](Cycles& free, Cycles until) { free = std::max(free, until); };
                           book(streams.link_free(chip, false), times.link_in);
                           book(streams.link_free(chip, true), times.link_out);
                           book(streaming_memory.free_at(chip), times.memory);
                           streams.note_delivery(times.delivered);
                         }};
  dma.on_done = [this] {
    alarm_.cancel();
    raise(reg::interrupts_dma);
    scheduler_.poke();
  };
  dma.tiles_run = [this] { return scheduler_.state() == DeviceState::running; };
  dma.on_fault = [this](const Fault& fault) {
    alarm_.cancel();
    scheduler_.fail(fault);
    raise(reg::interrupts_dma_error);
  };
  streams.on_wait = [this](uint64_t ring) {
    registers_[reg::stream_waiting] = ring + 1;
    raise(reg::interrupts_stream);
  };
  streams.on_item = [this](int64_t bytes) {
    // The host can deal with a large item while the tiles go on.
    constexpr int64_t large_bytes = 64 << 10;
    if (bytes >= large_bytes) raise(reg::interrupts_stream);
    on_event(InjectedFault::Event::stream);
  };
  wire_status();
  wire_commands();
  wire_mailbox();
  description_.resize(pci::size_of(pci::Region::description));
}

void HostLink::wire_status() {
  registers_.show(reg::description_bytes, [bytes = description_.size()] { return bytes; });
  registers_.show(reg::clock, [this] { return clock.now().value; });
  registers_.show(reg::state, [this] { return static_cast<uint64_t>(scheduler_.state()); });

  registers_.show(reg::tile_exit_code,
                  [this] { return selected_tile() != nullptr ? selected_tile()->exit_code() : 0; });
  registers_.show(reg::tile_console_bytes,
                  [this] { return selected_tile() != nullptr ? selected_tile()->console().size() : 0; });
  registers_.show(reg::trace_bytes, [this] {
    return selected_chip() != nullptr ? selected_chip()->trace.unread().size() * sizeof(TraceRecord) : 0;
  });
  registers_.show(reg::checkpoint_bytes, [this] { return dma.checkpoint.size(); });
  registers_.show(reg::console_pending, [this] { return first_pending_console(); });

  registers_.show(reg::run_cycles, [this] { return run_counters().total().value; });
  registers_.show(reg::run_compute, [this] { return run_counters().compute.value; });
  registers_.show(reg::run_exchange, [this] { return run_counters().exchange.value; });
  registers_.show(reg::run_sync, [this] { return run_counters().sync.value; });
  registers_.show(reg::run_host, [this] { return run_counters().host.value; });
  registers_.show(reg::run_instructions, [this] { return run_counters().instructions; });
  registers_.show(reg::run_syncs, [this] { return run_counters().syncs; });
  registers_.show(reg::run_exchange_bytes, [this] { return run_counters().exchange_bytes; });
  registers_.show(reg::run_chip_energy, [this] { return run_counters().chip_picojoules; });
  Register activity = reg::activity_macs_f32;
  for (size_t count = 0; count < count_names.size(); ++count, activity.offset += sizeof(uint64_t))
    registers_.show(activity, [this, count] { return run_counters().activity.amounts[count]; });

  const Fault& fault = scheduler_.fault();
  registers_.show(reg::fault_cause, [&fault] { return static_cast<uint64_t>(fault.cause); });
  registers_.show(reg::fault_tile, [&fault] { return pci::tile_selector(fault.chip, fault.tile); });
  registers_.show(reg::fault_context, [&fault] { return fault.context; });
  registers_.show(reg::fault_pc, [&fault] { return fault.pc.value; });
  registers_.show(reg::fault_value, [&fault] { return fault.value; });
  registers_.show(reg::fault_detail, [&fault] { return fault.detail; });
  registers_.show(reg::broken_rule, [this] { return static_cast<uint64_t>(monitor.last_broken()); });
  registers_.show(reg::broken_rules, [this] { return monitor.all_broken(); });
}

void HostLink::wire_commands() {
  registers_.on_write(reg::control, [this](uint64_t command) { control(command); });
  registers_.on_write(reg::interrupt_enable, [this](uint64_t) { signal_if_enabled(registers_[reg::interrupts]); });
  registers_.on_write(reg::alarm, [this](uint64_t cycles) { alarm_.set(cycles); });
  registers_.on_write(reg::sync_release, [this](uint64_t syncs) { release_tiles(syncs); });
  registers_.on_write(reg::timing_only, [this](uint64_t value) { set_timing_only(value != 0); });
  registers_.on_write(reg::check, [this](uint64_t) {
    if (!require(scheduler_.state() == DeviceState::idle, ProtocolRule::change_checks_when_idle, reg::check)) return;
    codelets_.letters.clear();
    apply_checks();
  });
  registers_.on_write(reg::check_code_end,
                      [this](uint64_t address) { codelets_.code_end = static_cast<uint32_t>(address); });
  registers_.on_write(reg::check_codelet, [this](uint64_t value) { check_codelet(value); });
  registers_.on_write(reg::dma_start, [this](uint64_t count) { start_dma(count); });
  registers_.on_write(reg::stream_doorbell, [this](uint64_t) { look_at_rings(); });
}

void HostLink::wire_mailbox() {
  Mailbox& mailbox = board_.mailbox;
  registers_.show(reg::mailbox_status, [&mailbox] { return static_cast<uint64_t>(mailbox.status); });
  size_t index = 0;
  for (const Register& reg :
       {reg::mailbox_result_0, reg::mailbox_result_1, reg::mailbox_result_2, reg::mailbox_result_3})
    registers_.show(reg, [&result = mailbox.results[index++]] { return result; });
  registers_.show(reg::chips_ready, [this] { return board_.hardware.chips_ready(); });
  registers_.show(reg::links_down, [this] { return board_.hardware.links_down(); });

  registers_.on_write(reg::mailbox_command, [this](uint64_t command) {
    if (command == 0) return;
    if (board_.mailbox.status == MailboxStatus::busy)
      return monitor.broke(ProtocolRule::one_mailbox_command, "command {} was dropped", command);
    on_event(InjectedFault::Event::mailbox);
    alarm_.set(registers_[reg::mailbox_timeout]);
    board_.send(command, {registers_[reg::mailbox_argument_0], registers_[reg::mailbox_argument_1]});
  });
  board_.on_answer = [this] {
    alarm_.cancel();
    raise(reg::interrupts_mailbox);
  };
  board_.hardware.hooks = {.in_use = [this] { return scheduler_.state() != DeviceState::idle || dma.busy(); },
                           .stop_tiles = [this] { scheduler_.stop(); },
                           .host_link_errors = [this] { return host_memory.errors; }};
}

void HostLink::transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& /*delay*/) {
  respond(payload, [&](uint64_t address, std::span<std::byte> data, bool write) {
    const auto region = static_cast<pci::Region>(address >> 32);
    const uint64_t offset = address & 0xffffffff;
    if (offset + data.size() > pci::size_of(region)) return false;
    if (removed()) {
      if (!write) std::ranges::fill(data, std::byte{0xff});
      return true;
    }
    if (write) monitor.observe(region, offset, data, true);
    const bool accepted = access(region, offset, data, write);
    if (!write) monitor.observe(region, offset, data, false);
    if (config.has(pci::device_control_offset, pci::device_control_reset)) reset();
    msix.review((registers_[reg::interrupts] & registers_[reg::interrupt_enable]) != 0);
    return accepted;
  });
}

/// Reading a register changes nothing. Writing one is a command, which debug transport must not give.
unsigned HostLink::debug_transport(tlm::tlm_generic_payload& payload) {
  const auto region = static_cast<pci::Region>(payload.get_address() >> 32);
  const uint64_t offset = payload.get_address() & 0xffffffff;
  if (!payload.is_read() || removed() || offset >= pci::size_of(region)) return 0;
  const auto data =
      data_of(payload).first(std::min<uint64_t>(payload.get_data_length(), pci::size_of(region) - offset));
  // Registers are read in whole words.
  std::vector<std::byte> words(round_up(static_cast<int64_t>(offset % 4 + data.size()), 4));
  if (!access(region, offset - offset % 4, words, false)) return 0;
  std::copy_n(words.begin() + static_cast<ptrdiff_t>(offset % 4), data.size(), data.begin());
  return static_cast<unsigned>(data.size());
}

bool HostLink::access(pci::Region region, uint64_t offset, std::span<std::byte> data, bool write) {
  switch (region) {
    case pci::Region::registers: run_counters_.reset(); return registers_.access(offset, data, write);
    case pci::Region::description: return write || read_description(offset, data);
    case pci::Region::msix: msix.access(offset, data, write); return true;
    case pci::Region::config: config.access(offset, data, write); return true;
  }
  return false;
}

bool HostLink::read_description(uint64_t offset, std::span<std::byte> data) {
  if (offset + data.size() > pci::fault_text_offset) {
    std::string text = explain(scheduler_.fault()).substr(0, pci::fault_text_bytes - 1);
    text.resize(pci::fault_text_bytes);
    description_.replace(pci::fault_text_offset, text.size(), text);
  }
  return access_storage(std::as_writable_bytes(std::span(description_)), offset, data, false);
}

void HostLink::reset() {
  monitor.log.note("reset", "of the function");
  clear();
  streaming_memory.clear();
  config = {};
  msix.reset();
  monitor.reset();
  board_.hardware.reset();
  board_.restart();
}

void HostLink::set_removed(bool removed) {
  host_memory.cut_off = removed;
  if (!removed) return;
  config = {};
  scheduler_.fail({FaultCause::host_link_error});
}

void HostLink::control(uint64_t command) {
  if ((command & reg::control_discard) != 0) streaming_memory.clear();
  if ((command & reg::control_restart_board) != 0) board_.restart();
  if ((command & reg::control_clear) != 0) return clear();
  if ((command & reg::control_stop) != 0) stop();
  if ((command & reg::control_start) != 0) start_tiles();
  if ((command & reg::control_restore) != 0) restore();
  if ((command & reg::control_resume) != 0) resume();
  if ((command & reg::control_drain) != 0) streams.drain();
  if ((command & reg::control_give_up) != 0) streams.give_up(registers_[reg::stream_waiting] - 1);
  if ((command & (reg::control_drain | reg::control_give_up)) != 0) look_at_rings();
}

void HostLink::look_at_rings() {
  registers_[reg::stream_waiting] = 0;
  scheduler_.poke();
}

void HostLink::start_tiles() {
  const uint64_t chips = registers_[reg::active_chips];
  const uint64_t tiles = registers_[reg::active_tiles];
  const bool exist =
      chips >= 1 && chips <= chips_.size() && tiles >= 1 && std::cmp_less_equal(tiles, machine_.chip.tiles);
  const bool needs_values = has_rtl || streaming_memory.socket.size() > 0;
  if (!require(scheduler_.state() == DeviceState::idle, ProtocolRule::start_when_idle, reg::control) ||
      !require(exist, ProtocolRule::start_existing_tiles, reg::control) ||
      !require(std::ranges::all_of(chips_.first(chips), [](const auto& chip) { return chip->health.ready; }),
               ProtocolRule::reset_chips_first, reg::control) ||
      !require(registers_[reg::sync_count] <= max_sync_groups, ProtocolRule::limit_sync_tables, reg::control) ||
      !require(registers_[reg::timing_only] == 0 || !needs_values, ProtocolRule::change_timing_when_idle,
               reg::control)) {
    return;
  }
  if (chips > 1 && !board_.hardware.links_were_trained())
    monitor.broke(ProtocolRule::train_links_first, "{} chips were started", chips);
  check_dma_is_over();
  const uint64_t table = registers_[reg::sync_table], rows = registers_[reg::sync_count];
  try {
    scheduler_.start(chips, tiles, TileAddress{registers_[reg::entry]}, run_settings());
    if (rows > 0) scheduler_.fetch_sync_table([this, table, rows] { return read_sync_groups(table, rows); });
  } catch (const Trap& trap) {
    scheduler_.fail(trap.fault);
  }
}

std::vector<ChipSet> HostLink::read_sync_groups(uint64_t table, uint64_t rows) {
  std::vector<ChipSet> groups(rows);
  for (size_t row = 0; row < rows; ++row)
    groups[row] = chips_of(host_memory.read<SyncGroupBits>(table + row * sizeof(SyncGroupBits)));
  return groups;
}

void HostLink::set_timing_only(bool timing_only) {
  if (!require(scheduler_.state() == DeviceState::idle, ProtocolRule::change_timing_when_idle, reg::timing_only))
    return;
  for (const auto& chip : chips_) {
    if (Chip* local = chip->here()) local->set_timing_only(timing_only);
  }
}

void HostLink::apply_checks() {
  for (const auto& chip : chips_) {
    if (Chip* local = chip->here()) local->set_checking(registers_[reg::check] != 0 ? &codelets_ : nullptr);
  }
}

void HostLink::check_codelet(uint64_t value) {
  if (value != 0 &&
      require(scheduler_.state() == DeviceState::idle, ProtocolRule::change_checks_when_idle, reg::check_codelet))
    codelets_.letters[static_cast<uint32_t>(value)] = static_cast<uint32_t>(value >> 32);
}

void HostLink::restore() {
  if (!require(scheduler_.state() == DeviceState::idle, ProtocolRule::start_when_idle, reg::control)) return;
  check_dma_is_over();
  scheduler_.restore(load_checkpoint, run_settings());
}

void HostLink::resume() {
  if (!require(scheduler_.state() == DeviceState::paused, ProtocolRule::resume_when_paused, reg::control)) return;
  dma.checkpoint = {};
  scheduler_.resume();
}

void HostLink::release_tiles(uint64_t syncs) {
  if (syncs == 0 ||
      !require(scheduler_.state() == DeviceState::at_host_sync, ProtocolRule::release_at_host_sync, reg::sync_release))
    return;
  check_dma_is_over();
  scheduler_.release_host(syncs, run_settings());
}

void HostLink::start_dma(uint64_t count) {
  if (count == 0) return;
  const uint64_t list = registers_[reg::dma_list];
  if (!require(!dma.busy(), ProtocolRule::one_dma_list, reg::dma_start) ||
      !require(count <= DmaEngine::max_descriptors, ProtocolRule::limit_dma_lists, reg::dma_start) ||
      !require(list % alignof(DmaDescriptor) == 0, ProtocolRule::align_dma_lists, reg::dma_start)) {
    dma.cancel();
    return dma.on_fault(scheduler_.fault());
  }
  alarm_.set(registers_[reg::dma_timeout]);
  dma.start(list, count);
  on_event(InjectedFault::Event::dma);
}

void HostLink::stop() {
  scheduler_.stop();
  dma.cancel();
  dma.checkpoint = {};
  alarm_.cancel();
  registers_[reg::stream_waiting] = 0;
  monitor.note_stop();
}

void HostLink::clear() {
  stop();
  registers_.reset();
  codelets_ = {};
  monitor.note_clear();
  for (const auto& chip : chips_) {
    if (Chip* local = chip->here()) local->clear();
  }
}

bool HostLink::require(bool kept, ProtocolRule rule, const Register& reg) {
  if (kept) return true;
  monitor.broke(rule, "{} was written in the state {}", reg.name, describe(scheduler_.state()).name);
  scheduler_.fail({FaultCause::bad_command, reg.offset});
  return false;
}

void HostLink::check_dma_is_over() {
  if (dma.busy()) monitor.broke(ProtocolRule::finish_dma_before_start, "a run began during a list");
}

Scheduler::RunSettings HostLink::run_settings() {
  const uint64_t pause = registers_[reg::checkpoint_at];
  const Tracing tracing = registers_[reg::trace_activity] != 0 ? Tracing::activity : Tracing::times;
  return {static_cast<uint32_t>(registers_[reg::host_word]), Cycles{registers_[reg::cycle_limit]},
          registers_[reg::trace] != 0 ? tracing : Tracing::off,
          pause != 0 ? std::optional(Cycles{std::min<uint64_t>(pause - 1, no_deadline.value)}) : std::nullopt};
}

const RunCounters& HostLink::run_counters() {
  if (!run_counters_) run_counters_ = scheduler_.counters();
  return *run_counters_;
}

Chip* HostLink::selected_chip() {
  const ChipId chip = pci::selected_chip(registers_[reg::tile_select]);
  return chip.value < chips_.size() ? chips_[chip.value]->here() : nullptr;
}

Core* HostLink::selected_tile() {
  const TileId tile = pci::selected_tile(registers_[reg::tile_select]);
  return selected_chip() != nullptr && tile.value < machine_.chip.tiles ? &selected_chip()->core(tile) : nullptr;
}

uint64_t HostLink::first_pending_console() const {
  for (const auto& one : chips_) {
    Chip* chip = one->here();
    for (uint32_t tile = 0; chip != nullptr && tile < chip->active_tiles(); ++tile) {
      if (!chip->core(TileId{tile}).console().empty()) return pci::tile_selector(chip->id(), TileId{tile}) + 1;
    }
  }
  return 0;
}

void HostLink::raise(uint64_t bits) {
  registers_[reg::interrupts] |= bits;
  monitor.note_raised(bits);
  signal_if_enabled(bits);
}

void HostLink::signal_if_enabled(uint64_t bits) {
  if ((bits & registers_[reg::interrupt_enable]) == 0) return;
  on_event(InjectedFault::Event::interrupt);
  msix.signal();
}

}  // namespace ipusim::sim
