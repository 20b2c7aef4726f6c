#pragma once

#include "sim/units/conversion.hpp"
#include "spec/fault.hpp"

namespace ipusim::sim {

/// Judges a vector operation that has isa::checks_overflow or isa::checks_divisor, before it writes anything.
class IntegerChecks {
 public:
  explicit IntegerChecks(const isa::VectorOperation& op) : op_(op) {}

  /// False if the operation has neither flag, or is of a kind that cannot fail.
  [[nodiscard]] bool needed() const;

  /// Throws Trap if the result for any of `count` pairs of elements fails. An operation with one source ignores `b`.
  void check_pairs(const Elements& a, const Elements& b, int64_t count) const;
  /// Throws Trap unless the sum or product of `count` elements fits. Those of the elements so far need not.
  void check_total(const Elements& terms, int64_t count) const;

 private:
  [[noreturn]] void fail(FaultCause cause) const;

  const isa::VectorOperation& op_;
};

}  // namespace ipusim::sim
