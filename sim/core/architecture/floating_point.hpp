#pragma once

// Scalar floating point with RISC-V's rounding modes, flags and NaNs.
//
// An operation is computed in the host's double, exactly or rounded to odd, and then rounded once to its format.
// Double has over twice the precision of either format, so quotients and roots need no correction.

#include <bit>
#include <cmath>
#include <limits>

#include "sim/core/architecture/context.hpp"

namespace ipusim::sim {

enum class Rounding : uint32_t { nearest_even, toward_zero, down, up, nearest_away, dynamic = 7 };

namespace fflag {
constexpr uint32_t inexact = 1, underflow = 2, overflow = 4, divide_by_zero = 8, invalid = 16;
}

/// Executes any floating-point instruction but a load or store. False if its rounding mode is reserved.
bool execute_float(const Instruction& instruction, Context& context);

inline bool is_slow(FloatOp op) { return op == FloatOp::div || op == FloatOp::sqrt; }

/// a + b, with the lowest bit set if anything was lost.
inline double sum_to_odd(double a, double b) {
  const double sum = a + b;
  const double b_part = sum - a;
  const double lost = (a - (sum - b_part)) + (b - b_part);
  if (lost == 0 || !std::isfinite(sum)) return sum;
  const bool rounded_outward = (lost < 0) != (sum < 0);
  return std::bit_cast<double>((std::bit_cast<uint64_t>(sum) - (rounded_outward ? 1 : 0)) | 1);
}

/// The usual case of a single-precision result: nearest-even, and normal. False leaves it to `execute_float`.
inline bool try_write_single(const Instruction& instruction, Context& context, double exact) {
  const auto mode = static_cast<Rounding>(instruction.funct3());
  if (mode == Rounding::dynamic ? context.frm != 0 : mode != Rounding::nearest_even) return false;
  const auto rounded = static_cast<float>(exact);
  const float magnitude = std::abs(rounded);
  if (!(magnitude > std::numeric_limits<float>::min() && magnitude <= std::numeric_limits<float>::max())) return false;
  context.fflags |= rounded != exact ? fflag::inexact : 0;
  context.f[instruction.rd] = std::bit_cast<uint32_t>(rounded);
  return true;
}

}  // namespace ipusim::sim
