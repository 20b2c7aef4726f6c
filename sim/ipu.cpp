#include "sim/ipu.hpp"

#include <fmt/core.h>

#include <set>

#include "sim/core/debuggable_core.hpp"
#include "sim/schedule/distant_chip.hpp"
#include "spec/machine/reader.hpp"

namespace ipusim::sim {
namespace {

Machine with_chips(Machine machine) {
  machine.chips = std::max<int64_t>(machine.chips, 1);
  check_setup(machine);
  return machine;
}

/// How much of the host's memory each chip's compiled supersteps may take.
size_t superstep_bytes_of(const Machine& machine) {
  const char* variable = std::getenv("IPUSIM_COMPILE_SUPERSTEPS");
  const std::string_view policy = variable != nullptr ? variable : "";
  if (policy == "never") return 0;
  if (!policy.empty() && policy != "always")
    throw InputError("IPUSIM_COMPILE_SUPERSTEPS is '{}', and must be never or always", policy);
  // One chip rarely needs the first of these amounts, and a system of many shares the second.
  return std::min<size_t>(size_t{1} << 30, (size_t{3} << 30) / machine.chips);
}

std::vector<std::unique_ptr<SystemChip>> make_chips(const Machine& machine, CodeCache& code, ExchangePlans& plans,
                                                    const Share& share, const TileBinder& binder,
                                                    const SyncBinder& sync_binder) {
  const ChipCommons commons{code, plans, superstep_bytes_of(machine)};
  std::vector<std::unique_ptr<SystemChip>> chips;
  for (ChipId id; id.value < machine.chips; ++id.value) {
    const std::string name = fmt::format("chip{}", id.value);
    if (share.holds(id)) {
      chips.push_back(std::make_unique<Chip>(name.c_str(), machine, commons, id, binder, sync_binder));
    } else {
      chips.push_back(std::make_unique<DistantChip>(id));
    }
  }
  return chips;
}

}  // namespace

Ipu::Ipu(const sc_core::sc_module_name& name, Machine machine, const TileBinder& binder, Peers* peers,
         const SyncBinder& sync_binder)
    : sc_module(name),
      machine_(with_chips(std::move(machine))),
      rtl_(machine_),
      chips_(make_chips(machine_, code_, plans_, peers != nullptr ? peers->share() : Share{}, binder, sync_binder)),
      links_("links", machine_),
      scheduler_("scheduler", machine_, chips_, links_, outbound_, peers),
      board_("board", machine_, code_, chips_, links_),
      host_link_("host_link", machine_, scheduler_, chips_, board_, outbound_),
      faults_(machine_, {chips_, links_, scheduler_, board_, host_link_}),
      checkpointer_(machine_, {chips_, links_, scheduler_, board_, host_link_}) {
  target.bind(host_link_.target);
  host_link_.host_memory.socket.bind(dma);
  host_link_.msix.socket.bind(interrupt);
  host_link_.streaming_memory.socket.bind(streaming_memory);
  for (const auto& one : chips_) {
    Chip* chip = one->here();
    if (chip == nullptr) continue;
    chip->attach(rtl_);
    ExternalTransfers& external = chip->fabric.external;
    external.stream_data.bind(host_link_.streams.data);
    external.streams.bind(host_link_.streams);
    external.link_data.bind(links_.data);
    external.links.bind(links_);
    external.remote_data.bind(host_link_.streaming_memory.data);
    external.remote.bind(host_link_.streaming_memory);
  }
  host_link_.streaming_memory.attach(rtl_);
  host_link_.explain = [this](const Fault& fault) -> std::string {
    if (fault.cause == FaultCause::bad_checkpoint) return checkpointer_.complaint();
    if (fault.cause != FaultCause::rtl_error) return "";
    if (fault.value == StreamingMemory::fault_value) return host_link_.streaming_memory.complaint();
    if (fault.value != SyncClient::fault_value) return rtl_.error(fault.value);
    return holds(fault.chip) ? chip(fault.chip).sync_complaint() : "the sync of another rank's chip has failed";
  };
  host_link_.monitor.on_notice = [this](const std::string& text) {
    if (on_broken_rule) on_broken_rule(text);
  };
  board_.on_notice = [this](const std::string& text) {
    host_link_.monitor.log.note("board", "{}", text);
    if (on_board_notice) on_board_notice(text);
  };
  const Machine::Setup& setup = machine_.setup;
  host_link_.has_rtl = !rtl_.empty();
  scheduler_.needs_strict_order = [this, is_watched = binder || sync_binder || !setup.instruction_log.empty()] {
    return is_watched || !rtl_.empty() || faults_.armed() > 0;
  };
  for (const TilePlace place : std::set(setup.logged_tiles.begin(), setup.logged_tiles.end())) {
    if (!setup.instruction_log.empty())
      DebuggableCore::of(chip(place.chip).core(place.tile))
          .add(instruction_logs_.emplace_back(setup.instruction_log, place, setup.log_window));
  }
  for (const InjectedFault& fault : setup.faults) faults_.arm(fault);
}

Chip& Ipu::chip(ChipId id) {
  if (!holds(id)) throw InputError("chip {} is another rank's", id.value);
  return *chips_[id.value]->here();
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
