#pragma once

#include <vector>

#include "compiler/graph/strides.hpp"
#include "spec/units.hpp"

namespace ipusim::compiler {

/// Ascending positions along an axis, from 0 to its extent. Part i lies between cuts i and i + 1.
using Cuts = std::vector<int64_t>;

/// Parts of `block` elements, but for a shorter last one.
Cuts even_cuts(int64_t extent, int64_t block);

/// A tensor cut into a grid of boxes, called cells, each stored densely on one tile.
/// Cells are numbered in row-major order of their parts.
struct Layout {
  std::vector<Cuts> cuts;
  /// The axes as a cell stores them, outermost first.
  Shape order;
  std::vector<TileId> tiles;

  /// Puts cell i on tile i.
  static Layout blocked(const Shape& shape, const Shape& blocks, Shape order);

  [[nodiscard]] size_t rank() const { return cuts.size(); }
  [[nodiscard]] size_t cells() const { return tiles.size(); }
  [[nodiscard]] Shape shape() const;
  [[nodiscard]] Shape parts() const;
  /// The largest extent of a cell along each axis.
  [[nodiscard]] Shape blocks() const;
  [[nodiscard]] Shape origin(size_t cell) const;
  [[nodiscard]] Shape extents(size_t cell) const;

  /// The same grid with its axes renamed: new axis i is `axes[i]`, or has extent 1 if that is -1. Axes left out must
  /// have extent 1. `old_cells` gets each new cell's old number.
  [[nodiscard]] Layout select(const Shape& axes, std::vector<size_t>* old_cells = nullptr) const;
};

/// Element strides of a dense box whose axes are stored in `order`.
Shape dense_strides(const Shape& extents, const Shape& order);

/// Blocks that cut `shape` into at most `cells` cells, along `axes` only. Each of those is cut down to single
/// elements before the next is cut at all, so cells are contiguous in that order.
Shape outer_blocks(const Shape& shape, const Shape& axes, int64_t cells);

/// How many tiles deserve a share of so many elements. Small tensors use few.
int64_t tiles_for(int64_t elements, int64_t available);

/// A layout for a tensor that nothing else decides one for.
Layout spread(const Shape& shape, const Shape& order, int64_t available_tiles);

}  // namespace ipusim::compiler
