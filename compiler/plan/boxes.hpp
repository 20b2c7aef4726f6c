#pragma once

// The geometry of fetches and copies, which the planner and the lowering must see alike.

#include "compiler/plan/plan.hpp"
#include "compiler/plan/walk.hpp"
#include "compiler/tile/allocation.hpp"

namespace ipusim::compiler {

/// The boxes of an operand that a grid of work needs, and the cells that need each. It refers to its arguments.
class Boxes {
 public:
  using Cells = boost::container::small_vector<uint32_t, 8>;

  Boxes(const Layout& work, const std::vector<Need>& needs);

  [[nodiscard]] size_t size() const { return starts_.size() - 1; }
  /// The cells that need a box, in ascending order.
  [[nodiscard]] std::span<const uint32_t> cells(size_t box) const {
    return std::span(cells_).subspan(starts_[box], starts_[box + 1] - starts_[box]);
  }
  /// The first cell that needs the same box on the same tile. A tile can receive a message only once, so the two share
  /// a buffer.
  [[nodiscard]] uint32_t first_on_tile(uint32_t cell) const {
    return first_on_tile_.empty() ? cell : first_on_tile_[cell];
  }
  /// One cell for each tile that must be sent the box, given the tile that has it in place, if any does.
  [[nodiscard]] Cells receivers(size_t box, std::optional<TileId> holder) const;

  /// The walk that copies a box of the view to a buffer that is dense in `order`.
  [[nodiscard]] Walk walk(size_t box, const View& view, const Shape& order) const;

 private:
  const Layout& work_;
  const std::vector<Need>& needs_;
  /// The number of ranges in each need.
  Shape choices_;
  /// The cells of box i are those of `cells_` from `starts_[i]` up to `starts_[i + 1]`.
  std::vector<uint32_t> starts_;
  std::vector<uint32_t> cells_;
  /// It is empty if no two cells need the same box.
  std::vector<uint32_t> first_on_tile_;
};

/// The walk that copies a box of a view to a buffer that is dense in `order`.
Walk walk_over(const View& view, const Shape& origin, const Shape& extents, const Shape& order);

/// A tile that sends a literal holds this many bytes of copies of it, so that padding travels in long runs.
constexpr int64_t literal_bytes = 32;

/// The tile that holds a run, if there is a run.
inline std::optional<TileId> tile_of(const std::optional<StoredRun>& run, const std::deque<Storage>& storages) {
  return run ? std::optional(storages[run->storage].layout.value().tiles[run->cell]) : std::nullopt;
}

/// Calls `visit` with walks over the view's base that together fill one cell of a layout. The layout's shape may be a
/// reshape of the view's.
void walks_into_cell(const View& view, const Layout& layout, size_t cell,
                     const std::function<void(const Walk&)>& visit);

/// Throws OutOfMemory once a box is in so many pieces that their descriptors cannot fit on a tile. Views of views can
/// have any number of pieces, so whoever traces one calls this as it goes.
inline void check_pieces(int64_t pieces, const Machine& machine) {
  if (pieces > machine.tile.memory)
    throw OutOfMemory("a tile would need more exchange descriptors than it has memory for");
}

}  // namespace ipusim::compiler
