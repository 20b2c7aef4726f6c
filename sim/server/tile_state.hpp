#pragma once

#include "sim/ipu.hpp"

namespace ipusim::sim {

/// One word for what a tile is doing, or was when the device stopped.
inline std::string_view state_of(Ipu& ipu, TilePlace place) {
  if (!ipu.holds(place.chip)) return "elsewhere";
  Chip& chip = ipu.chip(place.chip);
  const Fault& fault = ipu.scheduler().last_fault();
  if (!chip.health.ready) return "in_reset";
  if (chip.health.is_hung(place.tile)) return "hung";
  if (place.chip.value >= ipu.scheduler().started_chips() || place.tile.value >= chip.active_tiles()) return "idle";
  // The faults of the host's side name no tile.
  if (fault.pc != TileAddress{} && TilePlace{fault.chip, fault.tile} == place) return "faulted";
  switch (chip.core(place.tile).last_stop()) {
    case Stop::sync: return "at_sync";
    case Stop::skip: return "sitting_out";
    case Stop::exited: return "exited";
    default: return ipu.scheduler().state() == DeviceState::running ? "running" : "stopped";
  }
}

}  // namespace ipusim::sim
