#include "compiler/plan/boxes.hpp"

#include <algorithm>
#include <numeric>

namespace ipusim::compiler {

Walk walk_over(const View& view, const Shape& origin, const Shape& extents, const Shape& order) {
  const Shape dense = dense_strides(extents, order);
  Walk walk{view.offset + offset_of(origin, view.strides)};
  for (const int64_t axis : order) walk.loops.push_back({extents[axis], view.strides[axis], dense[axis]});
  return walk;
}

Boxes::Boxes(const Layout& work, const std::vector<Need>& needs) : work_(work), needs_(needs), cells_(work.cells()) {
  for (const Need& need : needs) choices_.push_back(std::ssize(need.ranges));
  // A step to the next part along an axis of the work changes the number of the box by this much.
  Shape box_steps(work.rank(), 0);
  const Shape box_strides = row_major_strides(choices_);
  for (size_t axis = 0; axis < needs.size(); ++axis) {
    if (needs[axis].work_axis >= 0) box_steps[needs[axis].work_axis] = box_strides[axis];
  }

  // This is a counting sort of the cells by their boxes.
  std::vector<uint32_t> box_of(work.cells());
  starts_.resize(element_count(choices_) + 1);
  const Shape parts = work.parts();
  Shape part(work.rank(), 0);
  for (size_t cell = 0; cell < work.cells(); ++cell, next_index(part, parts)) {
    box_of[cell] = static_cast<uint32_t>(offset_of(part, box_steps));
    ++starts_[box_of[cell]];
  }
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  for (auto cell = static_cast<uint32_t>(work.cells()); cell-- > 0;) cells_[--starts_[box_of[cell]]] = cell;
  if (size() == work.cells()) return;

  first_on_tile_.resize(work.cells());
  std::vector<std::optional<uint32_t>> latest(std::ranges::max(work.tiles).value + 1);
  for (const uint32_t cell : cells_) {
    std::optional<uint32_t>& first = latest[work.tiles[cell].value];
    if (!first || box_of[*first] != box_of[cell]) first = cell;
    first_on_tile_[cell] = *first;
  }
}

Boxes::Cells Boxes::receivers(size_t box, std::optional<TileId> holder) const {
  Cells result;
  for (const uint32_t cell : cells(box)) {
    if (first_on_tile(cell) == cell && work_.tiles[cell] != holder) result.push_back(cell);
  }
  return result;
}

Walk Boxes::walk(size_t box, const View& view, const Shape& order) const {
  Shape origin = unravel(static_cast<int64_t>(box), choices_);
  Shape extents(needs_.size());
  for (size_t axis = 0; axis < needs_.size(); ++axis) {
    const Need::Range range = needs_[axis].ranges[origin[axis]];
    origin[axis] = range.first;
    extents[axis] = range.count;
  }
  return walk_over(view, origin, extents, order);
}

void walks_into_cell(const View& view, const Layout& layout, size_t cell,
                     const std::function<void(const Walk&)>& visit) {
  const View reshaped{.offset = 0, .strides = row_major_strides(layout.shape())};
  split_uncut(walk_over(reshaped, layout.origin(cell), layout.extents(cell), layout.order), view.shape,
              [&](const CellWalk& piece) { visit(piece.through(view.strides, view.offset)); });
}

}  // namespace ipusim::compiler
