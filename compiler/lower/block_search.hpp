#pragma once

#include <functional>

#include "runtime/shape.hpp"

namespace ipusim::compiler {

struct BlockCost {
  double cycles;
  /// Of one tile.
  int64_t bytes;
};

/// Cuts a box of work into at most `tiles` equal blocks, whose extents are multiples of `granules` or the whole axis.
/// Returns the block with the fewest cycles among those within `memory`; if none is, the one with the fewest bytes.
/// `cost` is given a block and the number of parts along each axis.
Shape search_blocks(const Shape& extents, const Shape& granules, int64_t tiles, int64_t memory,
                    const std::function<BlockCost(const Shape& block, const Shape& parts)>& cost);

}  // namespace ipusim::compiler
