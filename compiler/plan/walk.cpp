#include "compiler/plan/walk.hpp"

#include <algorithm>

namespace ipusim::compiler {
namespace {

class Splitter {
 public:
  explicit Splitter(std::span<const Cuts> grid) : grid_(grid) {
    for (const Cuts& cuts : grid) shape_.push_back(cuts.back());
  }

  /// For a grid of one cell.
  explicit Splitter(const Shape& shape) : shape_(shape) {}

  void run(const Walk& walk, const std::function<void(const CellWalk&)>& visit) {
    for (CellWalk piece = in_coordinates(walk);; pending_.pop_back()) {
      while (remove_a_carry(piece)) {
      }
      confine_to_a_cell(piece);
      visit(piece);
      if (pending_.empty()) return;
      piece = std::move(pending_.back());
    }
  }

  std::optional<CellWalk> only_piece(const Walk& walk) {
    CellWalk piece = in_coordinates(walk);
    while (remove_a_carry(piece)) {
      if (!pending_.empty()) return std::nullopt;
    }
    for (size_t axis = 0; axis < grid_.size(); ++axis) {
      if (last_position(piece, axis) >= *std::ranges::upper_bound(grid_[axis], piece.from[axis])) return std::nullopt;
    }
    confine_to_a_cell(piece);
    return piece;
  }

 private:
  /// Loops that read backwards are turned round, so that every step of the result goes forwards.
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

  /// Returns start + count * step, carrying between axes.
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

  /// The loop with the longest step along an axis, and how many of its iterations stay below `limit`, at least one.
  static std::pair<size_t, int64_t> iterations_below(const CellWalk& piece, size_t axis, int64_t limit) {
    const auto longest = std::ranges::max_element(
        piece.loops, {}, [&](const auto& loop) { return loop.count > 1 ? loop.from_step[axis] : 0; });
    const int64_t step = longest->from_step[axis];
    const int64_t first_iteration_end = last_position(piece, axis) - (longest->count - 1) * step;
    return {longest - piece.loops.begin(), std::max<int64_t>(ceil_div(limit - first_iteration_end, step), 1)};
  }

  /// Leaves the piece with the first iterations of a loop, and the others for later.
  void keep_iterations(CellWalk& piece, size_t index, int64_t iterations) {
    if (iterations == piece.loops[index].count) return;
    CellWalk& rest = pending_.emplace_back(piece);
    CellWalk::Loop& loop = rest.loops[index];
    rest.from = advanced(rest.from, iterations, loop.from_step);
    rest.to += iterations * loop.to_step;
    loop.count -= iterations;
    piece.loops[index].count = iterations;
  }

  bool remove_a_carry(CellWalk& piece) {
    for (size_t axis = shape_.size(); axis-- > 1;) {
      if (last_position(piece, axis) < shape_[axis]) continue;
      const auto [index, iterations] = iterations_below(piece, axis, shape_[axis]);
      const CellWalk::Loop loop = piece.loops[index];
      const int64_t rounds = loop.count / iterations;
      if (iterations == 1 || iterations * loop.from_step[axis] != shape_[axis] || rounds < 2) {
        keep_iterations(piece, index, iterations);
        return true;
      }
      // The loop goes round the axis evenly, so it is two loops: one for the rounds and one within them.
      keep_iterations(piece, index, rounds * iterations);
      piece.loops[index].count = iterations;
      piece.loops.insert(
          piece.loops.begin() + static_cast<ptrdiff_t>(index),
          {rounds, advanced(Shape(shape_.size(), 0), iterations, loop.from_step), iterations * loop.to_step});
      return true;
    }
    return false;
  }

  void confine_to_a_cell(CellWalk& piece) {
    Shape part(shape_.size(), 0);
    for (size_t axis = 0; axis < grid_.size(); ++axis) {
      const auto limit = std::ranges::upper_bound(grid_[axis], piece.from[axis]);
      part[axis] = limit - grid_[axis].begin() - 1;
      while (last_position(piece, axis) >= *limit) {
        const auto [index, iterations] = iterations_below(piece, axis, *limit);
        keep_iterations(piece, index, iterations);
      }
    }
    for (size_t axis = 0; axis < grid_.size(); ++axis) piece.from[axis] -= grid_[axis][part[axis]];
    piece.part = std::move(part);
  }

  std::span<const Cuts> grid_;
  Shape shape_;
  boost::container::small_vector<CellWalk, 4> pending_;
};

}  // namespace

int64_t Walk::elements() const {
  int64_t count = 1;
  for (const Loop& loop : loops) count *= loop.count;
  return count;
}

bool Walk::is_contiguous() const {
  int64_t inner_elements = 1;
  for (size_t i = loops.size(); i-- > 0; inner_elements *= loops[i].count) {
    if (loops[i].count > 1 && (loops[i].from_step != inner_elements || loops[i].to_step != inner_elements))
      return false;
  }
  return true;
}

Walk CellWalk::through(const Shape& strides, int64_t offset) const {
  Walk walk{offset + offset_of(from, strides), to};
  for (const Loop& loop : loops) {
    if (loop.count > 1) walk.loops.push_back({loop.count, offset_of(loop.from_step, strides), loop.to_step});
  }
  return walk;
}

void split(const Walk& walk, std::span<const Cuts> grid, const std::function<void(const CellWalk&)>& visit) {
  Splitter(grid).run(walk, visit);
}

void split_uncut(const Walk& walk, const Shape& shape, const std::function<void(const CellWalk&)>& visit) {
  Splitter(shape).run(walk, visit);
}

std::optional<CellWalk> within_one_cell(const Walk& walk, std::span<const Cuts> grid) {
  return Splitter(grid).only_piece(walk);
}

std::pair<size_t, Walk> locate(const CellWalk& piece, const Layout& layout) {
  Shape extents(layout.rank());
  size_t cell = 0;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const Cuts& cuts = layout.cuts[axis];
    const auto part = static_cast<size_t>(piece.part[axis]);
    extents[axis] = cuts[part + 1] - cuts[part];
    cell = cell * (cuts.size() - 1) + part;
  }
  return {cell, piece.through(dense_strides(extents, layout.order))};
}

}  // namespace ipusim::compiler
