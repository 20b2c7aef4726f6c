#pragma once

#include <cmath>

#include "sim/base/trap.hpp"
#include "spec/float_bits.hpp"
#include "spec/isa/extension.hpp"

namespace ipusim::sim {

/// Tells from the values that an operation read and wrote which exception it raised, and traps if that is enabled.
class FloatWatch {
 public:
  /// `traps` is the float_traps register. Results are computed in float32, and stored as `results`.
  FloatWatch(uint32_t traps, const NumberFormat& results)
      : traps_(traps),
        format_(results.is_narrow_float() ? results : format_of(DataType::float32)),
        largest_(static_cast<float>(format_.largest())) {}

  /// Whether a result is finite once it is stored. Such a result raises nothing.
  [[nodiscard]] bool stays_finite(float value) const {
    return std::abs(value) <= largest_ || std::isfinite(decode_float(format_, encode_float(format_, value)));
  }

  void read(float value) {
    read_nan_ |= std::isnan(value);
    read_infinity_ |= std::isinf(value);
  }

  /// `at_pole` says that an infinite result is exact, as 1 / 0 is.
  void wrote(float value, bool at_pole = false) const {
    if (stays_finite(value) || read_nan_) return;
    // A format that has no infinity turns one into a NaN.
    if (std::isnan(value) || (read_infinity_ && !format_.has_infinity)) return raise(traps_, isa::float_invalid);
    if (!read_infinity_) raise(traps_, at_pole ? isa::float_division_by_zero : isa::float_overflow);
  }

  static bool enabled(uint32_t traps) { return (traps & isa::all_float_exceptions) != 0; }

  static void raise(uint32_t traps, uint32_t exceptions) {
    if (enabled(traps & exceptions)) {
      throw Trap(FaultCause::float_exception, traps & exceptions & isa::all_float_exceptions, traps >> 8);
    }
  }

 private:
  uint32_t traps_;
  const NumberFormat& format_;
  float largest_;
  bool read_nan_ = false;
  bool read_infinity_ = false;
};

}  // namespace ipusim::sim
