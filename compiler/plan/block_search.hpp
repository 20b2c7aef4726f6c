#pragma once

#include <functional>

#include "runtime/tensor/shape.hpp"

namespace ipusim::compiler {

struct BlockCost {
  double cycles;
  /// The memory that the block takes on its tile.
  int64_t bytes;
};

using BlockCosts = std::function<BlockCost(const Shape& block, const Shape& parts)>;

/// Cuts a box of work into at most `tiles` equal blocks, whose extents are multiples of `granules` or the whole axis.
/// Returns the block with the fewest cycles among those within `memory`; if none is, the one with the fewest bytes.
/// `cost` is given a block and the number of parts along each axis.
Shape search_blocks(const Shape& extents, const Shape& granules, int64_t tiles, int64_t memory, const BlockCosts& cost);

/// The fewest bytes of any such block.
int64_t least_bytes(const Shape& extents, const Shape& granules, int64_t tiles, const BlockCosts& cost);

}  // namespace ipusim::compiler
