#pragma once

#include <string>

#include "sim/rtl/pin.hpp"

namespace ipusim::rtl {

/// A design in its test bench, as a transactor sees it. The clock runs only in `tick`. A clock's work is: set inputs,
/// `settle`, look at outputs, `tick`. Any call may throw, which ends the transaction with a device error.
class Bench {
 public:
  virtual ~Bench() = default;

  /// These fail unless the design has such a pin, in any case of letters. A width of 0 stands for any up to 64.
  /// Inputs start as zeros.
  virtual Pin input(std::string_view name, uint32_t width = 0) = 0;
  virtual Pin output(std::string_view name, uint32_t width = 0) = 0;
  [[nodiscard]] virtual std::span<const Pin> pins() const = 0;
  /// A key of the machine, such as "exchange.bytes_per_cycle", in its smallest unit.
  [[nodiscard]] virtual int64_t setting(std::string_view key) const = 0;

  /// Names the clock and the reset, and holds the reset for some clocks. It comes before any `settle` or `tick`.
  virtual void reset(std::string_view clock, std::string_view reset, bool active_high) = 0;

  /// Lets the inputs take effect.
  virtual void settle() = 0;
  /// A rising edge. It fails after `rtl.timeout` of them without `progress`, saying what was awaited.
  virtual void tick() = 0;
  /// The design has done a part of its job, and `next` is awaited. There must be a bound on how often.
  virtual void progress(std::string_view next) = 0;
  /// The clock stood still for so many cycles. Only waveforms show it.
  virtual void pause(int64_t cycles) = 0;

  /// Whether to hold back a valid or a ready this clock. In a simulated chip, never; in a replay, at random.
  virtual bool stall() = 0;
  [[noreturn]] virtual void fail(const std::string& why) const = 0;
};

}  // namespace ipusim::rtl
