#include "compiler/plan/layout.hpp"

#include <algorithm>
#include <tuple>

namespace ipusim::compiler {
namespace {

/// A cell's part of each axis. Most axes are not cut, and this spends no division on those.
Shape parts_of_cell(const std::vector<Cuts>& cuts, size_t cell) {
  Shape part(cuts.size(), 0);
  for (size_t axis = cuts.size(); axis-- > 0 && cell > 0;) {
    const size_t parts = cuts[axis].size() - 1;
    if (parts == 1) continue;
    part[axis] = static_cast<int64_t>(cell % parts);
    cell /= parts;
  }
  return part;
}

}  // namespace

Cuts even_cuts(int64_t extent, int64_t block) {
  Cuts cuts;
  for (int64_t position = 0; position < extent; position += block) cuts.push_back(position);
  cuts.push_back(extent);
  return cuts;
}

Layout Layout::blocked(const Shape& shape, const Shape& blocks, Shape order) {
  Layout layout{{}, std::move(order)};
  for (size_t axis = 0; axis < shape.size(); ++axis) layout.cuts.push_back(even_cuts(shape[axis], blocks[axis]));
  const int64_t cells = element_count(layout.parts());
  for (int64_t cell = 0; cell < cells; ++cell) layout.tiles.emplace_back(cell);
  return layout;
}

Shape Layout::shape() const {
  Shape shape;
  for (const Cuts& axis : cuts) shape.push_back(axis.back());
  return shape;
}

Shape Layout::parts() const {
  Shape parts;
  for (const Cuts& axis : cuts) parts.push_back(std::ssize(axis) - 1);
  return parts;
}

Shape Layout::blocks() const {
  Shape blocks;
  for (const Cuts& axis : cuts) {
    int64_t& block = blocks.emplace_back(0);
    for (size_t part = 1; part < axis.size(); ++part) block = std::max(block, axis[part] - axis[part - 1]);
  }
  return blocks;
}

Shape Layout::origin(size_t cell) const {
  Shape result = parts_of_cell(cuts, cell);
  for (size_t axis = 0; axis < rank(); ++axis) result[axis] = cuts[axis][result[axis]];
  return result;
}

Shape Layout::extents(size_t cell) const {
  Shape result = parts_of_cell(cuts, cell);
  for (size_t axis = 0; axis < rank(); ++axis) result[axis] = cuts[axis][result[axis] + 1] - cuts[axis][result[axis]];
  return result;
}

Layout Layout::select(const Shape& axes, std::vector<size_t>* old_cells) const {
  const Shape cell_strides = row_major_strides(parts());
  Layout result;
  Shape steps;
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    const bool added = axes[axis] < 0;
    result.cuts.push_back(added ? Cuts{0, 1} : cuts[axes[axis]]);
    steps.push_back(added ? 0 : cell_strides[axes[axis]]);
    if (added) result.order.push_back(static_cast<int64_t>(axis));
  }
  for (const int64_t old_axis : order) {
    const auto axis = std::ranges::find(axes, old_axis);
    if (axis != axes.end()) result.order.push_back(axis - axes.begin());
  }
  if (tiles.empty()) return result;
  const Shape new_parts = result.parts();
  Shape index(axes.size(), 0);
  do {
    const auto cell = static_cast<size_t>(offset_of(index, steps));
    result.tiles.push_back(tiles[cell]);
    if (old_cells != nullptr) old_cells->push_back(cell);
  } while (next_index(index, new_parts));
  return result;
}

Layout Layout::slice(size_t axis, int64_t first, int64_t end) const {
  const auto after_first = std::ranges::upper_bound(cuts[axis], first);
  Layout result{cuts, order};
  result.cuts[axis] = {0};
  for (auto cut = after_first; *cut < end; ++cut) result.cuts[axis].push_back(*cut - first);
  result.cuts[axis].push_back(end - first);
  const Shape steps = row_major_strides(parts());
  const int64_t skipped = (after_first - cuts[axis].begin() - 1) * steps[axis];
  const Shape new_parts = result.parts();
  Shape index(rank(), 0);
  do {
    result.tiles.push_back(tiles[skipped + offset_of(index, steps)]);
  } while (next_index(index, new_parts));
  return result;
}

bool Layout::is_ordered_as(const Shape& other) const {
  const Shape largest = blocks();
  const auto long_axes = [&](Shape axes) {
    axes.erase(std::remove_if(axes.begin(), axes.end(), [&](int64_t axis) { return largest[axis] == 1; }), axes.end());
    return axes;
  };
  return long_axes(order) == long_axes(other);
}

Subdivision::Subdivision(const std::vector<Cuts>& coarse, const Shape& piece) : pieces{{0, 0}} {
  for (size_t axis = 0; axis < coarse.size(); ++axis) {
    Cuts& fine = cuts.emplace_back();
    const auto parts = static_cast<uint32_t>(coarse[axis].size() - 1);
    std::vector<Piece> along;
    uint32_t most = 1;
    for (uint32_t part = 0; part < parts; ++part) {
      uint32_t index = 0;
      for (int64_t cut = coarse[axis][part]; cut < coarse[axis][part + 1]; cut += piece[axis]) {
        fine.push_back(cut);
        along.push_back({part, index++});
      }
      most = std::max(most, index);
    }
    fine.push_back(coarse[axis].back());
    std::vector<Piece> longer;
    longer.reserve(pieces.size() * along.size());
    for (const Piece& outer : pieces) {
      for (const Piece& inner : along)
        longer.push_back({outer.cell * parts + inner.cell, outer.index * most + inner.index});
    }
    pieces = std::move(longer);
  }
}

Shape dense_strides(const Shape& extents, const Shape& order) {
  Shape strides(extents.size());
  int64_t stride = 1;
  for (size_t i = order.size(); i-- > 0;) {
    strides[order[i]] = stride;
    stride *= extents[order[i]];
  }
  return strides;
}

Shape outer_blocks(const Shape& shape, const Shape& axes, int64_t cells) {
  Shape blocks = shape;
  for (const int64_t axis : axes) {
    blocks[axis] = ceil_div(shape[axis], std::max<int64_t>(cells, 1));
    cells /= shape[axis];
  }
  return blocks;
}

Shape even_blocks(const Shape& shape, const Shape& axes, int64_t cells, int64_t granule) {
  Shape long_axes;
  for (const int64_t axis : axes) {
    if (shape[axis] > 1) long_axes.push_back(axis);
  }
  // A cut that is tried later has shorter runs, so it must make the cells smaller by more than this.
  constexpr double worthwhile = 1.03;
  const double ideal = static_cast<double>(element_count(shape)) / static_cast<double>(cells);
  Shape block = shape;
  Shape best = shape;
  auto least = static_cast<double>(element_count(shape));
  const auto explore = [&](const auto& self, size_t depth, int64_t left) -> void {
    const int64_t axis = long_axes[depth];
    const int64_t extent = shape[axis];
    if (depth + 1 == long_axes.size()) {
      block[axis] = std::min(round_up(ceil_div(extent, left), granule), extent);
      const auto elements = static_cast<double>(element_count(block));
      if (elements * worthwhile < least) std::tie(least, best) = std::pair(elements, block);
      return;
    }
    for (int64_t parts = std::min(left, extent); parts > 0 && least > ideal * worthwhile; --parts) {
      block[axis] = ceil_div(extent, parts);
      parts = ceil_div(extent, block[axis]);
      self(self, depth + 1, left / parts);
    }
  };
  if (!long_axes.empty()) explore(explore, 0, cells);
  return best;
}

int64_t tiles_for(int64_t elements, int64_t available) {
  // With fewer elements than this, a tile spends longer starting a vertex and finding its data than working.
  constexpr int64_t worthwhile = 384;
  return std::clamp<int64_t>(elements / worthwhile, 1, available);
}

Layout spread(const Shape& shape, const Shape& order, int64_t available_tiles) {
  return Layout::blocked(shape, outer_blocks(shape, order, tiles_for(element_count(shape), available_tiles)), order);
}

}  // namespace ipusim::compiler
