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
/// Cells are numbered in row-major order of their parts. A layout without `tiles` is a *grid*, which the planner uses
/// to try a cut out.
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
  /// The part of the layout from `first` up to `end` along one axis.
  [[nodiscard]] Layout slice(size_t axis, int64_t first, int64_t end) const;
  /// Whether the cells store their elements as they would with the axes in `other` order.
  [[nodiscard]] bool is_ordered_as(const Shape& other) const;
};

/// A grid whose cells have been cut into pieces.
struct Subdivision {
  struct Piece {
    uint32_t cell;
    /// Its number among the pieces of that cell.
    uint32_t index;
  };

  std::vector<Cuts> cuts;
  /// One for each cell of the finer grid.
  std::vector<Piece> pieces;

  Subdivision(const std::vector<Cuts>& coarse, const Shape& piece);
};

/// Element strides of a dense box whose axes are stored in `order`.
Shape dense_strides(const Shape& extents, const Shape& order);

/// Blocks that cut `shape` into at most `cells` cells, along `axes` only. Each of those is cut down to single
/// elements before the next is cut at all, so cells are contiguous in that order.
Shape outer_blocks(const Shape& shape, const Shape& axes, int64_t cells);

/// Blocks that cut `shape` into at most `cells` nearly equal cells, along any of `axes`. Earlier axes are preferred,
/// and the last is cut only at multiples of `granule`, so that cells are made of long runs.
Shape even_blocks(const Shape& shape, const Shape& axes, int64_t cells, int64_t granule);

/// How many tiles deserve a share of so many elements, each counted once for every instruction that it goes through.
int64_t tiles_for(int64_t elements, int64_t available);

/// A layout for a tensor that nothing else decides one for.
Layout spread(const Shape& shape, const Shape& order, int64_t available_tiles);

}  // namespace ipusim::compiler
