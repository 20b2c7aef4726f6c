#pragma once

/// @file
/// The test bench through which a transactor drives the pins and the clock of an RTL design.

#include <string>

#include "sim/rtl/pin.hpp"

namespace ipusim::rtl {

/// A design in its test bench, as a transactor sees it. The clock runs only in `tick`. A clock's work is: set inputs,
/// `settle`, look at outputs, `tick`. Any call may throw, which ends the transaction with a device error.
class Bench {
 public:
  virtual ~Bench() = default;

  /// Returns an input pin, which starts as zeros. It fails unless the design has a pin of this name, in any case of
  /// letters, and of this width in bits. A width of 0 accepts any up to 64.
  virtual Pin input(std::string_view name, uint32_t width = 0) = 0;
  /// Returns an output pin, which is looked up as for `input`.
  virtual Pin output(std::string_view name, uint32_t width = 0) = 0;
  [[nodiscard]] virtual std::span<const Pin> pins() const = 0;
  /// Returns the value of a key of the machine, such as "exchange.bytes_per_cycle", in its smallest unit.
  [[nodiscard]] virtual int64_t setting(std::string_view key) const = 0;

  /// Names the clock and the reset, and holds the reset for some clocks. It comes before any `settle` or `tick`.
  virtual void reset(std::string_view clock, std::string_view reset, bool active_high) = 0;

  /// Lets the inputs take effect.
  virtual void settle() = 0;
  /// Applies a rising clock edge. It fails after `rtl.timeout` edges without `progress`, saying what was awaited.
  virtual void tick() = 0;
  /// Restarts the time-out, because the design has done a part of its job. `next` describes what is awaited now. A
  /// transaction may call this only a bounded number of times.
  virtual void progress(std::string_view next) = 0;
  /// Records that the clock stood still for this many cycles. Only waveforms show it.
  virtual void pause(int64_t cycles) = 0;

  /// Returns whether to hold back a valid or a ready signal in this clock. It is always false in a simulated chip, and
  /// random in a replay.
  virtual bool stall() = 0;
  /// Ends the transaction with a device error that gives this reason.
  [[noreturn]] virtual void fail(const std::string& why) const = 0;
};

}  // namespace ipusim::rtl
