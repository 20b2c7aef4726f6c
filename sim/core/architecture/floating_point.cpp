#include "sim/core/architecture/floating_point.hpp"

#include <algorithm>
#include <initializer_list>
#include <type_traits>

#include "spec/half.hpp"

namespace ipusim::sim {
namespace {

template <int exponent_bits, int fraction>
struct Format {
  static constexpr int fraction_bits = fraction;
  static constexpr int min_exponent = 2 - (1 << (exponent_bits - 1));
  static constexpr uint32_t sign = 1U << (exponent_bits + fraction);
  static constexpr uint32_t infinity = ((1U << exponent_bits) - 1) << fraction;
  static constexpr uint32_t quiet = 1U << (fraction - 1);
  static constexpr uint32_t canonical_nan = infinity | quiet;
  /// The bits above a value in a register, which are ones when it is properly boxed.
  static constexpr uint32_t box = ~(sign | (sign - 1));

  static uint32_t unbox(uint32_t bits) { return (bits & box) == box ? bits & ~box : canonical_nan; }
  static bool is_nan(uint32_t bits) { return (bits & ~sign) > infinity; }
  static bool is_signalling(uint32_t bits) { return is_nan(bits) && (bits & quiet) == 0; }
  static double value(uint32_t bits) { return box == 0 ? std::bit_cast<float>(bits) : half_to_float(bits); }
};

using Single = Format<8, 23>;
using Half = Format<5, 10>;

/// A finite, normal double as `significand` * 2^(`exponent` - 52).
struct Unpacked {
  bool negative;
  int exponent;
  uint64_t significand;

  explicit Unpacked(double value)
      : negative(std::signbit(value)),
        exponent(static_cast<int>(std::bit_cast<uint64_t>(value) >> 52 & 0x7ff) - 1023),
        significand((std::bit_cast<uint64_t>(value) & ((1ULL << 52) - 1)) | 1ULL << 52) {}

  /// The significand without its low `shift` bits, rounded.
  uint64_t rounded(int shift, Rounding mode, bool& inexact) const {
    shift = std::min(shift, 63);
    const uint64_t kept = significand >> shift;
    const uint64_t lost = significand & ((1ULL << shift) - 1);
    const uint64_t half = 1ULL << (shift - 1);
    inexact = lost != 0;
    bool outward = false;
    switch (mode) {
      case Rounding::nearest_even: outward = lost > half || (lost == half && (kept & 1) != 0); break;
      case Rounding::nearest_away: outward = lost >= half; break;
      case Rounding::down: outward = inexact && negative; break;
      case Rounding::up: outward = inexact && !negative; break;
      default: break;
    }
    return kept + (outward ? 1 : 0);
  }
};

template <typename F>
class Arithmetic {
 public:
  Arithmetic(Rounding mode, uint32_t& flags) : mode_(mode), flags_(flags) {}

  uint32_t round(double value) {
    if (std::isnan(value)) return F::canonical_nan;
    const uint32_t sign = std::signbit(value) ? F::sign : 0;
    if (value == 0) return sign;
    if (std::isinf(value)) return sign | F::infinity;

    const Unpacked number(value);
    constexpr int shift = 52 - F::fraction_bits;
    const int shortfall = std::max(F::min_exponent - number.exponent, 0);
    bool inexact = false;
    // Tininess is judged after rounding, as if the exponent had no bound.
    const bool tiny =
        shortfall > 1 || (shortfall == 1 && number.rounded(shift, mode_, inexact) < 2U << F::fraction_bits);
    const uint64_t magnitude =
        (static_cast<uint64_t>(number.exponent + shortfall - F::min_exponent) << F::fraction_bits) +
        number.rounded(shift + shortfall, mode_, inexact);
    if (magnitude >= F::infinity) {
      flags_ |= fflag::overflow | fflag::inexact;
      const bool inward = mode_ == Rounding::toward_zero || mode_ == (sign != 0 ? Rounding::up : Rounding::down);
      return sign | (inward ? F::infinity - 1 : F::infinity);
    }
    if (inexact) flags_ |= fflag::inexact | (tiny ? fflag::underflow : 0);
    return sign | static_cast<uint32_t>(magnitude);
  }

  /// Rounds what `operands` gave. A NaN is invalid unless it only passes on quiet ones.
  uint32_t result(double value, std::initializer_list<uint32_t> operands) {
    if (std::isnan(value)) {
      raise_invalid(std::ranges::none_of(operands, F::is_nan) || std::ranges::any_of(operands, F::is_signalling));
    }
    return round(value);
  }

  /// Exact cancellation gives -0 when rounding down, and +0 otherwise.
  [[nodiscard]] double sum(double a, double b) const {
    return mode_ == Rounding::down ? -sum_to_odd(-a, -b) : sum_to_odd(a, b);
  }

  uint32_t multiply_add(uint32_t a, uint32_t b, uint32_t c) {
    const double product = F::value(a) * F::value(b);
    raise_invalid(std::isnan(product) && !F::is_nan(a) && !F::is_nan(b));
    return result(sum(product, F::value(c)), {a, b, c});
  }

  uint32_t divide(uint32_t a, uint32_t b) {
    const double quotient = F::value(a) / F::value(b);
    if (std::isinf(quotient) && std::isfinite(F::value(a))) flags_ |= fflag::divide_by_zero;
    return result(quotient, {a, b});
  }

  uint32_t extremum(uint32_t a, uint32_t b, bool maximum) {
    raise_invalid(F::is_signalling(a) || F::is_signalling(b));
    if (F::is_nan(a)) return F::is_nan(b) ? F::canonical_nan : b;
    if (F::is_nan(b)) return a;
    const bool a_less = F::value(a) < F::value(b) || (F::value(a) == F::value(b) && (a & F::sign) != 0);
    return a_less != maximum ? a : b;
  }

  bool compare(FloatOp op, uint32_t a, uint32_t b) {
    const auto offends = op == FloatOp::eq ? F::is_signalling : F::is_nan;
    raise_invalid(offends(a) || offends(b));
    return (op != FloatOp::lt && F::value(a) == F::value(b)) || (op != FloatOp::eq && F::value(a) < F::value(b));
  }

  template <typename Integer>
  uint32_t to_integer(uint32_t a) {
    const double value = F::value(a);
    if (value == 0) return 0;
    if (std::abs(value) < 0x1p33) {
      const Unpacked number(value);
      bool inexact = false;
      const auto magnitude = static_cast<int64_t>(number.rounded(52 - number.exponent, mode_, inexact));
      const int64_t whole = number.negative ? -magnitude : magnitude;
      if (whole >= std::numeric_limits<Integer>::min() && whole <= std::numeric_limits<Integer>::max()) {
        if (inexact) flags_ |= fflag::inexact;
        return static_cast<uint32_t>(whole);
      }
    }
    raise_invalid(true);
    return value < 0 ? std::numeric_limits<Integer>::min() : std::numeric_limits<Integer>::max();
  }

  uint32_t from_other_format(uint32_t boxed) {
    using Other = std::conditional_t<std::is_same_v<F, Single>, Half, Single>;
    raise_invalid(Other::is_signalling(Other::unbox(boxed)));
    return round(Other::value(Other::unbox(boxed)));
  }

  static uint32_t classify(uint32_t a) {
    if (F::is_nan(a)) return F::is_signalling(a) ? 1 << 8 : 1 << 9;
    const uint32_t magnitude = a & ~F::sign;
    const int rank = magnitude == 0 ? 0 : magnitude < 1U << F::fraction_bits ? 1 : magnitude < F::infinity ? 2 : 3;
    return 1U << ((a & F::sign) != 0 ? 3 - rank : 4 + rank);
  }

 private:
  void raise_invalid(bool raise) { flags_ |= raise ? fflag::invalid : 0; }

  Rounding mode_;
  uint32_t& flags_;
};

template <typename F>
void execute(const Instruction& instruction, Context& context, Rounding mode) {
  Arithmetic<F> unit(mode, context.fflags);
  const uint32_t raw = context.f[instruction.rs1];
  const uint32_t integer = context.x[instruction.rs1];
  const uint32_t a = F::unbox(raw);
  const uint32_t b = F::unbox(context.f[instruction.rs2]);
  const uint32_t c = F::unbox(context.f[instruction.rs3()]);
  const auto write_f = [&](uint32_t bits) { context.f[instruction.rd] = bits | F::box; };
  const auto write_x = [&](uint32_t value) { context.x[instruction.rd] = value; };
  switch (const FloatOp op = instruction.float_op()) {
    case FloatOp::add: return write_f(unit.result(unit.sum(F::value(a), F::value(b)), {a, b}));
    case FloatOp::sub: return write_f(unit.result(unit.sum(F::value(a), -F::value(b)), {a, b}));
    case FloatOp::mul: return write_f(unit.result(F::value(a) * F::value(b), {a, b}));
    case FloatOp::div: return write_f(unit.divide(a, b));
    case FloatOp::sqrt: return write_f(unit.result(std::sqrt(F::value(a)), {a}));
    case FloatOp::madd: return write_f(unit.multiply_add(a, b, c));
    case FloatOp::msub: return write_f(unit.multiply_add(a, b, c ^ F::sign));
    case FloatOp::nmsub: return write_f(unit.multiply_add(a ^ F::sign, b, c));
    case FloatOp::nmadd: return write_f(unit.multiply_add(a ^ F::sign, b, c ^ F::sign));
    case FloatOp::to_int: return write_x(unit.template to_integer<int32_t>(a));
    case FloatOp::to_uint: return write_x(unit.template to_integer<uint32_t>(a));
    case FloatOp::from_int: return write_f(unit.round(static_cast<int32_t>(integer)));
    case FloatOp::from_uint: return write_f(unit.round(integer));
    case FloatOp::from_other_format: return write_f(unit.from_other_format(raw));
    case FloatOp::sgnj: return write_f((a & ~F::sign) | (b & F::sign));
    case FloatOp::sgnjn: return write_f((a & ~F::sign) | (~b & F::sign));
    case FloatOp::sgnjx: return write_f(a ^ (b & F::sign));
    case FloatOp::min:
    case FloatOp::max: return write_f(unit.extremum(a, b, op == FloatOp::max));
    case FloatOp::eq:
    case FloatOp::lt:
    case FloatOp::le: return write_x(unit.compare(op, a, b) ? 1 : 0);
    case FloatOp::classify: return write_x(unit.classify(a));
    case FloatOp::move_to_int: return write_x((raw & F::sign) != 0 ? raw | F::box : raw & ~F::box);
    case FloatOp::move_from_int: return write_f(integer);
  }
}

}  // namespace

bool execute_float(const Instruction& instruction, Context& context) {
  auto mode = static_cast<Rounding>(instruction.funct3());
  if (mode == Rounding::dynamic) mode = static_cast<Rounding>(context.frm);
  if (mode > Rounding::nearest_away) return false;
  if (instruction.op == Op::float_h) {
    execute<Half>(instruction, context, mode);
  } else {
    execute<Single>(instruction, context, mode);
  }
  return true;
}

}  // namespace ipusim::sim
