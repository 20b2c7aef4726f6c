#pragma once

#include <algorithm>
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

  /// If this is false, somebody is counting out cycles, and a wait must not jump to its end.
  bool may_skip = true;

  [[nodiscard]] Cycles now() const { return Cycles{(simulated() + skipped_) & std::numeric_limits<int64_t>::max()}; }
  void skip(uint64_t cycles) { skipped_ += cycles; }

  /// These give the time until a point in the cycle that is so many after the present one, or zero if that has passed.
  [[nodiscard]] sc_core::sc_time time_to_start_of(uint64_t cycles) const { return time_to(2 * cycles); }
  [[nodiscard]] sc_core::sc_time time_to_middle_of(uint64_t cycles) const { return time_to(2 * cycles + 1); }

 private:
  static __uint128_t second() { return sc_core::sc_time(1, sc_core::SC_SEC).value(); }
  [[nodiscard]] uint64_t simulated() const {
    return static_cast<uint64_t>(__uint128_t{sc_core::sc_time_stamp().value()} * machine_.chip.clock / second());
  }
  [[nodiscard]] sc_core::sc_time time_to(uint64_t half_cycles) const {
    const __uint128_t rate = 2 * machine_.chip.clock, now = sc_core::sc_time_stamp().value();
    const __uint128_t end = ((2 * __uint128_t{simulated()} + half_cycles) * second() + rate - 1) / rate;
    return sc_core::sc_time::from_value(static_cast<uint64_t>(std::clamp(end, now, __uint128_t{~uint64_t{0}}) - now));
  }

  const Machine& machine_;
  uint64_t skipped_ = 0;
};

}  // namespace ipusim::sim
