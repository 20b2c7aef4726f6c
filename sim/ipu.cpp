#include "sim/ipu.hpp"

#include <fmt/core.h>

namespace ipusim::sim {
namespace {

Machine with_chips(Machine machine) {
  machine.chips = std::max<int64_t>(machine.chips, 1);
  return machine;
}

std::vector<std::unique_ptr<Chip>> make_chips(const Machine& machine, CodeCache& code, const TileBinder& binder) {
  std::vector<std::unique_ptr<Chip>> chips;
  for (int64_t index = 0; index < machine.chips; ++index) {
    chips.push_back(std::make_unique<Chip>(fmt::format("chip{}", index).c_str(), machine, code, ChipId{index}, binder));
  }
  return chips;
}

}  // namespace

Ipu::Ipu(const sc_core::sc_module_name& name, Machine machine, const TileBinder& binder)
    : sc_module(name),
      machine_(with_chips(std::move(machine))),
      chips_(make_chips(machine_, code_, binder)),
      sequencer_("sequencer", machine_, chips_),
      host_link_("host_link", machine_, sequencer_, chips_) {
  target.bind(host_link_.target);
  host_link_.host_memory.socket.bind(dma);
  host_link_.interrupt.bind(interrupt);
  for (const auto& chip : chips_) {
    host_link_.dma.chips.bind(chip->fabric.dma);
    chip->fabric.stream_data.bind(host_link_.streams.data);
    chip->fabric.stream_control.bind(host_link_.streams);
  }
}

bool advance_simulation() {
  if (!sc_core::sc_pending_activity()) return false;
  // Running for a time stops just short of what is due then, and a further delta cycle does it.
  if (!sc_core::sc_pending_activity_at_current_time()) sc_core::sc_start(sc_core::sc_time_to_pending_activity());
  if (sc_core::sc_pending_activity_at_current_time()) sc_core::sc_start(sc_core::SC_ZERO_TIME);
  return true;
}

}  // namespace ipusim::sim
