#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace ipusim {

/// The kinds of work that the device counts. Each has an ACTIVITY register, in this order, and docs/registers.md says
/// what it counts.
enum class Count : uint8_t {
  // clang-format off
  macs_f32, macs_mixed, macs_f16, macs_bf16, macs_fp8, macs_fp8_mixed,
  macs_int8, macs_int8_mixed, macs_int8_f32, macs_int4, macs_int4_mixed, macs_int4_f32,
  vector_words, vector_halves, vector_functions, instructions, tile_cycles, chip_cycles, sram_bytes,
  fabric_bytes, fabric_byte_islands, fabric_byte_columns, link_bytes, link_byte_hops,
  host_bytes, streaming_memory_bytes,
  // clang-format on
};

/// In the order of Count.
inline constexpr auto count_names = std::to_array<std::string_view>({
    "macs_f32",
    "macs_mixed",
    "macs_f16",
    "macs_bf16",
    "macs_fp8",
    "macs_fp8_mixed",
    "macs_int8",
    "macs_int8_mixed",
    "macs_int8_f32",
    "macs_int4",
    "macs_int4_mixed",
    "macs_int4_f32",
    "vector_words",
    "vector_halves",
    "vector_functions",
    "instructions",
    "tile_cycles",
    "chip_cycles",
    "sram_bytes",
    "fabric_bytes",
    "fabric_byte_islands",
    "fabric_byte_columns",
    "link_bytes",
    "link_byte_hops",
    "host_bytes",
    "streaming_memory_bytes",
});
static_assert(count_names.size() == static_cast<size_t>(Count::streaming_memory_bytes) + 1);

/// How much of each kind of work was done. The amounts are whole numbers, so their sums do not depend on the order.
struct Activity {
  std::array<int64_t, count_names.size()> amounts{};

  constexpr int64_t& operator[](Count count) { return amounts[static_cast<size_t>(count)]; }
  constexpr int64_t operator[](Count count) const { return amounts[static_cast<size_t>(count)]; }

  /// Calls `visit(count, amount)` for each amount that is not 0.
  template <typename Visit>
  constexpr void for_each(Visit visit) const {
    for (size_t i = 0; i < amounts.size(); ++i) {
      if (amounts[i] != 0) visit(static_cast<Count>(i), amounts[i]);
    }
  }

  constexpr Activity& operator+=(const Activity& more) {
    for (size_t i = 0; i < amounts.size(); ++i) amounts[i] += more.amounts[i];
    return *this;
  }
  constexpr Activity& operator-=(const Activity& less) {
    for (size_t i = 0; i < amounts.size(); ++i) amounts[i] -= less.amounts[i];
    return *this;
  }
  friend constexpr bool operator==(const Activity&, const Activity&) = default;
};

}  // namespace ipusim
