#include "compiler/plan/block_search.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include "spec/units.hpp"

namespace ipusim::compiler {
namespace {

/// Block extents worth trying, largest first: those that divide the axis, and others a fixed ratio apart.
std::vector<int64_t> candidates(int64_t extent, int64_t granule, int64_t tiles, double ratio) {
  std::vector<int64_t> blocks = {extent};
  for (int64_t parts = 2; parts <= std::min(tiles, extent); ++parts) {
    const int64_t block = round_up(ceil_div(extent, parts), granule);
    const bool distinct = static_cast<double>(block) * ratio <= static_cast<double>(blocks.back());
    if (block < blocks.back() && (distinct || extent % block == 0 || parts == tiles)) blocks.push_back(block);
  }
  return blocks;
}

}  // namespace

Shape search_blocks(const Shape& extents, const Shape& granules, int64_t tiles, int64_t memory,
                    const std::function<BlockCost(const Shape&, const Shape&)>& cost) {
  // The more axes there are to cut, the coarser the search along each.
  const bool many_axes = std::ranges::count_if(extents, [](int64_t extent) { return extent > 2; }) > 4;
  std::vector<std::vector<int64_t>> choices;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    choices.push_back(candidates(extents[axis], granules[axis], tiles, many_axes ? 1.25 : 1.04));
  }
  Shape block = extents;
  Shape parts(extents.size(), 1);
  Shape best;
  std::pair<int64_t, double> best_score{std::numeric_limits<int64_t>::max(), 0};
  const auto explore = [&](const auto& self, size_t axis, int64_t tiles_left) -> void {
    if (axis == extents.size()) {
      const BlockCost found = cost(block, parts);
      const std::pair score{std::max(found.bytes, memory), found.cycles};
      if (score >= best_score) return;
      best_score = score;
      best = block;
      return;
    }
    for (const int64_t extent : choices[axis]) {
      block[axis] = extent;
      parts[axis] = ceil_div(extents[axis], extent);
      if (parts[axis] > tiles_left) break;
      self(self, axis + 1, tiles_left / parts[axis]);
    }
  };
  explore(explore, 0, tiles);
  return best;
}

int64_t least_bytes(const Shape& extents, const Shape& granules, int64_t tiles, const BlockCosts& cost) {
  const Shape block = search_blocks(extents, granules, tiles, 0, cost);
  Shape parts;
  for (size_t axis = 0; axis < block.size(); ++axis) parts.push_back(ceil_div(extents[axis], block[axis]));
  return cost(block, parts).bytes;
}

}  // namespace ipusim::compiler
