#pragma once

#include <functional>
#include <optional>
#include <span>

#include "compiler/plan/layout.hpp"

namespace ipusim::compiler {

/// Nested loops that copy elements from a tensor, taken as flat and row-major, to a buffer. The first is outermost.
struct Walk {
  struct Loop {
    int64_t count;
    int64_t from_step;
    int64_t to_step;
  };

  int64_t from = 0;
  int64_t to = 0;
  boost::container::small_vector<Loop, 6> loops;

  [[nodiscard]] int64_t elements() const;
  /// Whether it reads consecutive elements and writes consecutive elements.
  [[nodiscard]] bool is_contiguous() const;
};

/// A walk in coordinates, which stays inside one cell of a grid: no step carries from one axis into another.
struct CellWalk {
  struct Loop {
    int64_t count;
    Shape from_step;
    int64_t to_step;
  };

  /// The cell's part of each axis.
  Shape part;
  /// The first element's coordinates, counted from the cell's origin.
  Shape from;
  int64_t to = 0;
  boost::container::small_vector<Loop, 5> loops;

  /// The same walk over something that holds the cell with these strides, from `offset`.
  [[nodiscard]] Walk through(const Shape& strides, int64_t offset = 0) const;
};

/// Splits a walk into few pieces that each stay in one cell of the grid, and together copy the same elements.
/// This is how a view of any kind is traced back to the tiles that hold its data.
void split(const Walk& walk, std::span<const Cuts> grid, const std::function<void(const CellWalk&)>& visit);

/// The same for a grid of one cell, without the cost of making that grid.
void split_uncut(const Walk& walk, const Shape& shape, const std::function<void(const CellWalk&)>& visit);

/// The one piece that `split` would give, if it would give only one.
std::optional<CellWalk> within_one_cell(const Walk& walk, std::span<const Cuts> grid);

/// The number of a piece's cell in a layout, and the piece as a walk over that cell's memory.
std::pair<size_t, Walk> locate(const CellWalk& piece, const Layout& layout);

}  // namespace ipusim::compiler
