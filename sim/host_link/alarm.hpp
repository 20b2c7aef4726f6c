#pragma once

#include <algorithm>
#include <functional>

#include "sim/base/clock.hpp"

namespace ipusim::sim {

/// The device's one time-out.
///
/// SystemC's time overflows after some months, which a driver can wait through in seconds. So a long wait goes in
/// steps, and once nothing else is due, the clock skips the rest.
class Alarm : public sc_core::sc_module {
 public:
  std::function<void()> on_ring;

  Alarm(const sc_core::sc_module_name& name, const Machine& machine, DeviceClock& clock)
      : sc_module(name), machine_(machine), clock_(clock) {
    SC_METHOD(step);
    sensitive << wake_;
    dont_initialize();
  }

  /// Zero cancels it.
  void set(uint64_t cycles) {
    cancel();
    remaining_ = cycles;
    if (cycles != 0) wait_a_step();
  }
  void cancel() { wake_.cancel(); }

 private:
  SC_HAS_PROCESS(Alarm);

  void wait_a_step() {
    constexpr int64_t steps_a_second = 1000;
    const uint64_t cycles = std::min<uint64_t>(remaining_, machine_.chip.clock / steps_a_second);
    remaining_ -= cycles;
    wake_.notify(clock_.time_to_start_of(cycles));
  }

  void step() {
    if (remaining_ > 0 && (!clock_.may_skip || sc_core::sc_pending_activity())) return wait_a_step();
    clock_.skip(remaining_);
    on_ring();
  }

  const Machine& machine_;
  DeviceClock& clock_;
  sc_core::sc_event wake_;
  uint64_t remaining_ = 0;
};

}  // namespace ipusim::sim
