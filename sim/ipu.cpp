#include "sim/ipu.hpp"

#include <fmt/core.h>

#include "spec/machine/reader.hpp"

namespace ipusim::sim {
namespace {

Machine with_chips(Machine machine) {
  machine.chips = std::max<int64_t>(machine.chips, 1);
  check_setup(machine);
  return machine;
}

std::vector<std::unique_ptr<Chip>> make_chips(const Machine& machine, CodeCache& code, const TileBinder& binder,
                                              const Share& share) {
  std::vector<std::unique_ptr<Chip>> chips;
  for (int64_t index = 0; index < machine.chips; ++index) {
    chips.push_back(std::make_unique<Chip>(fmt::format("chip{}", index).c_str(), machine, code, ChipId{index}, binder,
                                           share.holds(ChipId{index})));
  }
  return chips;
}

}  // namespace

Ipu::Ipu(const sc_core::sc_module_name& name, Machine machine, const TileBinder& binder, Peers* peers)
    : sc_module(name),
      machine_(with_chips(std::move(machine))),
      rtl_(machine_),
      chips_(make_chips(machine_, code_, binder, peers != nullptr ? peers->share() : Share{})),
      links_("links", machine_),
      sequencer_("sequencer", machine_, chips_, links_, peers),
      board_("board", machine_, code_, chips_, links_),
      host_link_("host_link", machine_, sequencer_, chips_, board_),
      faults_(machine_, {chips_, links_, sequencer_, board_, host_link_}) {
  target.bind(host_link_.target);
  host_link_.host_memory.socket.bind(dma);
  host_link_.msix.socket.bind(interrupt);
  for (const auto& chip : chips_) {
    chip->attach(rtl_);
    host_link_.dma.chips.bind(chip->fabric.dma);
    ExternalTransfers& external = chip->fabric.external;
    external.stream_data.bind(host_link_.streams.data);
    external.streams.bind(host_link_.streams);
    external.link_data.bind(links_.data);
    external.links.bind(links_);
    external.remote_data.bind(host_link_.streaming_memory.data);
    external.remote.bind(host_link_.streaming_memory);
  }
  host_link_.streaming_memory.attach(rtl_);
  host_link_.explain = [this](const Fault& fault) {
    return fault.cause == FaultCause::rtl_error ? rtl_.error(fault.value) : "";
  };
  host_link_.monitor.on_notice = [this](const std::string& text) {
    if (on_broken_rule) on_broken_rule(text);
  };
  board_.on_notice = [this](const std::string& text) {
    host_link_.monitor.log.note("board", "{}", text);
    if (on_board_notice) on_board_notice(text);
  };
  const Machine::Setup& setup = machine_.setup;
  for (const TilePlace place : std::set(setup.logged_tiles.begin(), setup.logged_tiles.end())) {
    if (!setup.instruction_log.empty())
      chip(place.chip).core(place.tile).add(instruction_logs_.emplace_back(setup.instruction_log, place));
  }
  for (const InjectedFault& fault : setup.faults) faults_.arm(fault);
}

void Ipu::reset() {
  if (!host_link_.removed()) host_link_.reset();
}

void Ipu::power_cycle() {
  rtl_.forget();
  host_link_.set_removed(false);
  host_link_.reset();
}

bool advance_simulation() {
  if (!sc_core::sc_pending_activity()) return false;
  // Running for a time stops just short of what is due then, and a further delta cycle does it.
  if (!sc_core::sc_pending_activity_at_current_time()) sc_core::sc_start(sc_core::sc_time_to_pending_activity());
  if (sc_core::sc_pending_activity_at_current_time()) sc_core::sc_start(sc_core::SC_ZERO_TIME);
  return true;
}

}  // namespace ipusim::sim
