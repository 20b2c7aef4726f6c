#include "sim/units/integer_checks.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "sim/base/trap.hpp"
#include "sim/blocks/tile_memory.hpp"

namespace ipusim::sim {
namespace {

using isa::VectorOp;

constexpr int64_t batch = 256;
using Batch = std::array<uint32_t, batch + TileMemory::slack_bytes / 4>;

/// Reads the batch of lanes that starts at element `first` of `count`.
std::span<const uint32_t> read(const Elements& from, bool floats, int64_t first, int64_t count, Batch& storage) {
  const std::span lanes = std::span(storage).first(std::min(batch, count - first));
  load_lanes(from.moved(first * from.stride), floats, lanes);
  return lanes;
}

bool fits(VectorOp op, uint32_t first, uint32_t second) {
  const int64_t a = static_cast<int32_t>(first);
  const int64_t b = static_cast<int32_t>(second);
  const auto real = std::bit_cast<float>(first);
  switch (op) {
    case VectorOp::fmove: return !std::isfinite(real) || (real >= -0x1p31F && real < 0x1p31F);
    case VectorOp::iadd: return std::in_range<int32_t>(a + b);
    case VectorOp::isub: return std::in_range<int32_t>(a - b);
    case VectorOp::imul: return std::in_range<int32_t>(a * b);
    case VectorOp::idiv: return b != -1 || std::in_range<int32_t>(-a);
    case VectorOp::ishl: return std::in_range<int32_t>(a << (b & 31));
    default: return true;
  }
}

bool checks_divisor(const isa::VectorOperation& op) {
  return (op.flags & isa::checks_divisor) != 0 && (op.op == VectorOp::idiv || op.op == VectorOp::irem);
}

bool checks_overflow(const isa::VectorOperation& op) {
  if ((op.flags & isa::checks_overflow) == 0 || op.result.type != isa::ElementType::i32) return false;
  return op.op == VectorOp::fmove || (op.op >= VectorOp::iadd && op.op <= VectorOp::idiv) || op.op == VectorOp::ishl;
}

}  // namespace

bool IntegerChecks::needed() const { return checks_divisor(op_) || checks_overflow(op_); }

void IntegerChecks::check_pairs(const Elements& a, const Elements& b, int64_t count) const {
  const bool floats = isa::traits_of(op_.op).float_sources();
  std::array<Batch, 2> storage;
  for (int64_t first = 0; first < count; first += batch) {
    const auto left = read(a, floats, first, count, storage[0]);
    const auto right = read(b, floats, first, count, storage[1]);
    if (checks_divisor(op_) && std::ranges::count(right, 0U) > 0) fail(FaultCause::zero_divisor);
    const auto fit = [&](uint32_t x, uint32_t y) { return fits(op_.op, x, y); };
    if (checks_overflow(op_) && !std::ranges::equal(left, right, fit)) fail(FaultCause::integer_overflow);
  }
}

void IntegerChecks::check_total(const Elements& terms, int64_t count) const {
  // A product is held just outside int32 once it has left, where only a zero can bring it back.
  constexpr int64_t outside = (int64_t{1} << 31) + 1;
  const bool multiplies = op_.op == VectorOp::imul;
  int64_t total = multiplies ? 1 : 0;
  Batch storage;
  for (int64_t first = 0; first < count; first += batch) {
    for (const uint32_t lane : read(terms, false, first, count, storage)) {
      const auto term = static_cast<int32_t>(lane);
      total = multiplies ? std::clamp(total * term, -outside, outside) : total + term;
    }
  }
  if (!std::in_range<int32_t>(total)) fail(FaultCause::integer_overflow);
}

void IntegerChecks::fail(FaultCause cause) const {
  throw Trap(cause, static_cast<uint64_t>(op_.op), op_.sources[isa::label_source].address);
}

}  // namespace ipusim::sim
