#pragma once

#include <functional>
#include <span>

#include "compiler/lower/layout.hpp"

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
  /// From the cell's origin.
  Shape from;
  int64_t to = 0;
  boost::container::small_vector<Loop, 5> loops;

  /// The same walk over something that holds the cell with these strides, from `offset`.
  [[nodiscard]] Walk through(const Shape& strides, int64_t offset = 0) const;
};

/// A grid of one cell.
std::vector<Cuts> uncut(const Shape& shape);

/// Splits a walk into few pieces that each stay in one cell of the grid, and together copy the same elements.
/// This is how a view of any kind is traced back to the tiles that hold its data.
void split(const Walk& walk, std::span<const Cuts> grid, const std::function<void(const CellWalk&)>& visit);

}  // namespace ipusim::compiler
