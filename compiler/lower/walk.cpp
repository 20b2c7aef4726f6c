#include "compiler/lower/walk.hpp"

#include <algorithm>

namespace ipusim::compiler {
namespace {

class Splitter {
 public:
  explicit Splitter(std::span<const Cuts> grid) : grid_(grid) {
    for (const Cuts& cuts : grid) shape_.push_back(cuts.back());
  }

  void run(const Walk& walk, const std::function<void(const CellWalk&)>& visit) {
    pending_.push_back(in_coordinates(walk));
    while (!pending_.empty()) {
      CellWalk piece = std::move(pending_.back());
      pending_.pop_back();
      while (remove_a_carry(piece)) {
      }
      confine_to_a_cell(piece);
      visit(piece);
    }
  }

 private:
  /// With every step forwards.
  [[nodiscard]] CellWalk in_coordinates(Walk walk) const {
    CellWalk result;
    for (Walk::Loop& loop : walk.loops) {
      if (loop.count == 1) continue;
      if (loop.from_step < 0) {
        walk.from += (loop.count - 1) * loop.from_step;
        walk.to += (loop.count - 1) * loop.to_step;
        loop = {loop.count, -loop.from_step, -loop.to_step};
      }
      result.loops.push_back({loop.count, unravel(loop.from_step, shape_), loop.to_step});
    }
    result.from = unravel(walk.from, shape_);
    result.to = walk.to;
    return result;
  }

  /// start + count * step, carrying between axes.
  [[nodiscard]] Shape advanced(Shape start, int64_t count, const Shape& step) const {
    int64_t carry = 0;
    for (size_t axis = start.size(); axis-- > 0;) {
      start[axis] += count * step[axis] + carry;
      carry = axis > 0 && start[axis] >= shape_[axis] ? start[axis] / shape_[axis] : 0;
      start[axis] -= carry * shape_[axis];
    }
    return start;
  }

  static int64_t last_position(const CellWalk& piece, size_t axis) {
    int64_t position = piece.from[axis];
    for (const CellWalk::Loop& loop : piece.loops) position += (loop.count - 1) * loop.from_step[axis];
    return position;
  }

  /// The loop with the longest step along an axis, and how many of its passes stay below `limit`, at least one.
  static std::pair<size_t, int64_t> passes_below(const CellWalk& piece, size_t axis, int64_t limit) {
    const auto longest = std::ranges::max_element(
        piece.loops, {}, [&](const auto& loop) { return loop.count > 1 ? loop.from_step[axis] : 0; });
    const int64_t step = longest->from_step[axis];
    const int64_t first_pass_end = last_position(piece, axis) - (longest->count - 1) * step;
    return {longest - piece.loops.begin(), std::max<int64_t>(ceil_div(limit - first_pass_end, step), 1)};
  }

  /// Leaves the piece with the first passes of a loop, and the others for later.
  void keep_passes(CellWalk& piece, size_t index, int64_t passes) {
    if (passes == piece.loops[index].count) return;
    CellWalk& rest = pending_.emplace_back(piece);
    CellWalk::Loop& loop = rest.loops[index];
    rest.from = advanced(rest.from, passes, loop.from_step);
    rest.to += passes * loop.to_step;
    loop.count -= passes;
    piece.loops[index].count = passes;
  }

  bool remove_a_carry(CellWalk& piece) {
    for (size_t axis = shape_.size(); axis-- > 1;) {
      if (last_position(piece, axis) < shape_[axis]) continue;
      const auto [index, passes] = passes_below(piece, axis, shape_[axis]);
      const CellWalk::Loop loop = piece.loops[index];
      const int64_t rounds = loop.count / passes;
      if (passes == 1 || passes * loop.from_step[axis] != shape_[axis] || rounds < 2) {
        keep_passes(piece, index, passes);
        return true;
      }
      // The loop goes round the axis evenly, so it is two loops: one for the rounds and one within them.
      keep_passes(piece, index, rounds * passes);
      piece.loops[index].count = passes;
      piece.loops.insert(piece.loops.begin() + static_cast<ptrdiff_t>(index),
                         {rounds, advanced(Shape(shape_.size(), 0), passes, loop.from_step), passes * loop.to_step});
      return true;
    }
    return false;
  }

  void confine_to_a_cell(CellWalk& piece) {
    Shape part(shape_.size());
    for (size_t axis = 0; axis < shape_.size(); ++axis) {
      const auto limit = std::ranges::upper_bound(grid_[axis], piece.from[axis]);
      part[axis] = limit - grid_[axis].begin() - 1;
      while (last_position(piece, axis) >= *limit) {
        const auto [index, passes] = passes_below(piece, axis, *limit);
        keep_passes(piece, index, passes);
      }
    }
    for (size_t axis = 0; axis < shape_.size(); ++axis) piece.from[axis] -= grid_[axis][part[axis]];
    piece.part = std::move(part);
  }

  std::span<const Cuts> grid_;
  Shape shape_;
  boost::container::small_vector<CellWalk, 4> pending_;
};

}  // namespace

Walk CellWalk::through(const Shape& strides, int64_t offset) const {
  Walk walk{offset + offset_of(from, strides), to};
  for (const Loop& loop : loops) {
    if (loop.count > 1) walk.loops.push_back({loop.count, offset_of(loop.from_step, strides), loop.to_step});
  }
  return walk;
}

std::vector<Cuts> uncut(const Shape& shape) {
  std::vector<Cuts> grid;
  for (const int64_t extent : shape) grid.push_back({0, extent});
  return grid;
}

void split(const Walk& walk, std::span<const Cuts> grid, const std::function<void(const CellWalk&)>& visit) {
  Splitter(grid).run(walk, visit);
}

}  // namespace ipusim::compiler
