#pragma once

#include <systemc>

#include "spec/machine/machine.hpp"

namespace ipusim::sim {

// A cycle is no whole number of picoseconds, so the model counts cycles and only tells SystemC about durations.

inline sc_core::sc_time duration_of(const Machine& machine, Cycles cycles) {
  return {machine.seconds(cycles), sc_core::SC_SEC};
}

inline Cycles cycles_since_power_on(const Machine& machine) {
  return Cycles{sc_core::sc_time_stamp().to_seconds() * static_cast<double>(machine.chip.clock)};
}

}  // namespace ipusim::sim
