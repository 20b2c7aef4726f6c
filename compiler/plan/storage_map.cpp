#include "compiler/plan/storage_map.hpp"

#include <algorithm>
#include <limits>

namespace ipusim::compiler {
namespace {

/// The stride of an axis along which neighbours have no known distance.
constexpr int64_t outermost = std::numeric_limits<int64_t>::max();

/// The view's axes that are longer than 1, in the order that would make it all of its base, dense and row-major.
std::optional<Shape> base_order(const View& view, int64_t base_elements) {
  Shape axes;
  for (const int64_t axis : all_axes(view.shape.size())) {
    if (view.shape[axis] > 1) axes.push_back(axis);
  }
  std::sort(axes.begin(), axes.end(), [&](int64_t a, int64_t b) { return view.strides[a] > view.strides[b]; });
  const bool whole = element_count(view.shape) == base_elements &&
                     pick(view.strides, axes) == row_major_strides(pick(view.shape, axes));
  return whole ? std::optional(axes) : std::nullopt;
}

/// Where one element of a view is.
struct Probe {
  /// Null for a literal.
  const Storage* storage = nullptr;
  /// Its index in the storage, taken as flat and row-major.
  int64_t element = 0;
};

/// The grain of an axis of `extent`, judged from two neighbours along it.
Grain grain_between(const Probe& a, const Probe& b, int64_t extent) {
  if (a.storage == nullptr || a.storage != b.storage || a.element == b.element) return {outermost, extent};
  if (!a.storage->layout) return {std::abs(b.element - a.element), extent};
  const Layout& layout = *a.storage->layout;
  const Shape shape = layout.shape();
  const Shape from = unravel(a.element, shape);
  const Shape to = unravel(b.element, shape);
  const Shape strides = dense_strides(shape, layout.order);
  const auto axis = std::ranges::mismatch(from, to).in1 - from.begin();
  return {std::abs(offset_of(to, strides) - offset_of(from, strides)),
          ceil_div(layout.blocks()[axis], std::abs(to[axis] - from[axis]))};
}

}  // namespace

Shape memory_order(std::span<const Grain> grains) {
  Shape order = all_axes(grains.size());
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return grains[a].stride > grains[b].stride; });
  return order;
}

std::optional<Layout> StorageMap::layout_of(const View& view) const {
  if (!view.storage) return std::nullopt;
  const Storage& storage = (*this)[*view.storage];
  if (!storage.layout || memory_.is_io_tile(storage.layout->tiles[0])) return std::nullopt;
  const auto order = base_order(view, storage.type.elements());
  if (!order) return std::nullopt;
  const Shape shape = storage.layout->shape();
  Shape axes(view.shape.size(), -1);
  auto next = order->begin();
  for (const int64_t axis : all_axes(shape.size())) {
    if (shape[axis] == 1) continue;
    if (shape[axis] != view.shape[*next]) return std::nullopt;
    axes[*next++] = axis;
  }
  return storage.layout->select(axes);
}

std::vector<Grain> StorageMap::grains_of(const View& view) const {
  const auto probe = [&](const Shape& index) {
    Probe found;
    bindings_.trace(view, {view.offset + offset_of(index, view.strides)}, [&](const Bindings::Source& source) {
      if (source.storage) found = {&(*this)[*source.storage], source.walk.from};
    });
    return found;
  };

  // Probing at the middle avoids any padding. A step to a neighbour may wrap round an axis of the storage and so look
  // long, but the steps to both sides cannot, so the shorter of the two is taken.
  Shape middle = view.shape;
  for (int64_t& position : middle) position /= 2;
  const Probe centre = probe(middle);
  std::vector<Grain> grains(view.shape.size(), {outermost, 1});
  for (size_t axis = 0; axis < grains.size(); ++axis) {
    for (const int64_t step : {-1, 1}) {
      Shape index = middle;
      index[axis] += step;
      if (index[axis] < 0 || index[axis] >= view.shape[axis]) continue;
      const Grain grain = grain_between(centre, probe(index), view.shape[axis]);
      if (grain.stride <= grains[axis].stride) grains[axis] = grain;
    }
  }
  return grains;
}

StorageId StorageMap::add(Storage storage) {
  plan_.storages.push_back(std::move(storage));
  notes_.emplace_back();
  return static_cast<StorageId>(notes_.size() - 1);
}

StorageId StorageMap::allocate(DataType type, Layout layout) {
  const StorageId id = add({{type, layout.shape()}});
  place((*this)[id], std::move(layout), {});
  return id;
}

void StorageMap::place(Storage& storage, Layout layout, std::span<const std::vector<TileId>> users) {
  const int64_t size = size_of(storage.type.type);
  memory_.note_buffer(element_count(layout.blocks()) * size);
  for (size_t cell = 0; storage.loaded && cell < layout.cells(); ++cell) {
    TileId& tile = layout.tiles[cell];
    tile = memory_.house(users.empty() ? std::span<const TileId>(&tile, 1) : users[cell],
                         element_count(layout.extents(cell)) * size);
  }
  storage.layout = std::move(layout);
}

void StorageMap::place_like(const View& view, const Layout& layout, std::span<const std::vector<TileId>> users) {
  if (!is_unplaced(view)) return;
  Storage& storage = (*this)[view.storage.value()];
  const auto order = base_order(view, storage.type.elements());
  if (!order) return;
  std::vector<size_t> old_cells;
  Layout in_base_order = layout.select(*order, &old_cells);
  std::vector<std::vector<TileId>> reordered;
  for (size_t cell = 0; cell < users.size(); ++cell) reordered.push_back(users[old_cells[cell]]);
  place(storage, std::move(in_base_order), reordered);
}

void StorageMap::place_all(const View& view) {
  bindings_.visit_storages(view, [&](StorageId id) {
    Storage& storage = (*this)[id];
    const Shape& shape = storage.type.shape;
    if (!storage.layout) place(storage, spread(shape, all_axes(shape.size()), plan_.compute_tiles), {});
  });
}

}  // namespace ipusim::compiler
