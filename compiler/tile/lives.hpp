#pragma once

#include <map>

#include "compiler/tile/tile_program.hpp"

namespace ipusim::compiler {

/// The steps during which memory must keep its contents.
struct Life {
  static constexpr uint32_t outside = ~0U;

  uint32_t first = ~0U;
  uint32_t last = 0;
  /// The function that alone uses it. Then the steps are that function's.
  uint32_t function = outside;

  [[nodiscard]] bool used() const { return first <= last; }
};

/// By function: the steps outside all functions during which it may run, in ascending order.
using Calls = std::map<uint32_t, std::vector<uint32_t>>;

struct Lives {
  std::vector<Life> buffers;
  Calls calls;
};

Lives find_lives(const TileProgram& program);

}  // namespace ipusim::compiler
