#pragma once

/// @file
/// Strong types for cycles, chip and tile numbers, and tile addresses.

#include <compare>
#include <cstdint>

namespace ipusim {

/// A number that does not mix with numbers of another meaning.
template <typename Tag, typename Value>
struct Unit {
  Value value{};

  constexpr Unit() = default;
  template <typename Number>
  constexpr explicit Unit(Number number) : value(static_cast<Value>(number)) {}

  friend constexpr auto operator<=>(Unit, Unit) = default;
};

/// Clock cycles of a chip: a duration, or a time since the last reset.
using Cycles = Unit<struct CyclesTag, int64_t>;
using ChipId = Unit<struct ChipIdTag, uint32_t>;
/// A tile's number within its chip.
using TileId = Unit<struct TileIdTag, uint32_t>;
/// A byte address as a tile's own code sees it.
using TileAddress = Unit<struct TileAddressTag, uint32_t>;

/// Identifies one tile of the whole system.
struct TilePlace {
  ChipId chip;
  TileId tile;

  friend constexpr auto operator<=>(TilePlace, TilePlace) = default;
};

constexpr Cycles operator+(Cycles a, Cycles b) { return Cycles{a.value + b.value}; }
constexpr Cycles operator-(Cycles a, Cycles b) { return Cycles{a.value - b.value}; }
constexpr Cycles& operator+=(Cycles& a, Cycles b) { return a = a + b; }
constexpr TileAddress operator+(TileAddress address, int64_t bytes) { return TileAddress{address.value + bytes}; }

/// Divides, rounding up. The value must not be negative, and the divisor must be positive.
constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

}  // namespace ipusim
