#pragma once

#include <limits>
#include <systemc>

#include "spec/machine/machine.hpp"

namespace ipusim::sim {

// A cycle is no whole number of picoseconds, so the model counts cycles and only tells SystemC about durations.

inline sc_core::sc_time duration_of(const Machine& machine, Cycles cycles) {
  return {machine.seconds(cycles), sc_core::SC_SEC};
}

/// The cycles that cover a time.
inline Cycles cycles_covering(const Machine& machine, const sc_core::sc_time& time) {
  if (time == sc_core::SC_ZERO_TIME) return {};
  const __uint128_t second = sc_core::sc_time(1, sc_core::SC_SEC).value();
  return Cycles{static_cast<int64_t>((__uint128_t{time.value()} * machine.chip.clock + second - 1) / second)};
}

/// Cycles since power-on: SystemC's time, and what has been skipped while nothing happened. It wraps at 2^63.
class DeviceClock {
 public:
  explicit DeviceClock(const Machine& machine) : machine_(machine) {}

  [[nodiscard]] Cycles now() const {
    const double simulated = sc_core::sc_time_stamp().to_seconds() * static_cast<double>(machine_.chip.clock);
    return Cycles{(static_cast<uint64_t>(simulated) + skipped_) & std::numeric_limits<int64_t>::max()};
  }
  void skip(uint64_t cycles) { skipped_ += cycles; }

 private:
  const Machine& machine_;
  uint64_t skipped_ = 0;
};

}  // namespace ipusim::sim
