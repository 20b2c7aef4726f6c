#include "compiler/plan/storage_map.hpp"

#include <algorithm>

#include "compiler/plan/boxes.hpp"

namespace ipusim::compiler {
namespace {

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

/// For each axis of `shape`, the next of `axes` if it is longer than 1, and otherwise -1. It gives nothing unless those
/// are the long axes of `other`, in turn.
std::optional<Shape> matching_axes(const Shape& shape, const Shape& other, const Shape& axes) {
  Shape result(shape.size(), -1);
  auto next = axes.begin();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (next == axes.end() || other[*next] != shape[axis]) return std::nullopt;
    result[axis] = *next++;
  }
  return result;
}

}  // namespace

std::optional<Layout> StorageMap::renamed(const View& view, bool with_tiles) const {
  if (!view.storage) return std::nullopt;
  const Storage& storage = (*this)[*view.storage];
  const auto order = base_order(view, storage.type.elements());
  if (!storage.layout || !order) return std::nullopt;
  const Layout& layout = *storage.layout;
  const auto view_axes = matching_axes(layout.shape(), view.shape, *order);
  if (!view_axes || (!layout.tiles.empty() && memory_.is_io_tile(layout.tiles[0]))) return std::nullopt;
  Shape axes(view.shape.size(), -1);
  for (const int64_t axis : all_axes(layout.rank())) {
    if ((*view_axes)[axis] >= 0) axes[(*view_axes)[axis]] = axis;
  }
  return with_tiles ? layout.select(axes) : Layout{layout.cuts, layout.order}.select(axes);
}

std::optional<TileId> StorageMap::holder_of(const View& view, const Layout& grid, size_t cell) const {
  const auto run = find_run(bindings_, all(), view, walk_over(view, grid.origin(cell), grid.extents(cell), grid.order));
  if (!run) return std::nullopt;
  const std::vector<TileId>& tiles = (*this)[run->storage].layout.value().tiles;
  const TileId tile = tiles.empty() ? TileId{0} : tiles[run->cell];
  return memory_.is_io_tile(tile) ? std::nullopt : std::optional(tile);
}

std::optional<Layout> StorageMap::grid_of(const View& view) const {
  if (auto grid = renamed(view, false)) return grid;
  if (is_unplaced(view) || view.repeats() || element_count(view.shape) == 0) return std::nullopt;
  std::vector<Grain> grains = grains_of(view);
  Layout grid{{}, memory_order(grains)};
  // Each cell needs code, so a grid of many more cells than tiles is of no use.
  const int64_t most_cells = 8 * int64_t{plan_.compute_tiles};
  int64_t cells = 1;
  for (Grain& grain : grains) {
    cells *= std::ssize(grain.cuts) - 1;
    if (cells <= 0 || cells > most_cells) return std::nullopt;
    grid.cuts.push_back(std::move(grain.cuts));
  }
  return holder_of(view, grid, 0) && holder_of(view, grid, cells - 1) ? std::optional(std::move(grid)) : std::nullopt;
}

std::optional<Layout> StorageMap::layout_of(const View& view) const {
  if (auto layout = renamed(view, true)) return layout;
  std::optional<Layout> layout = grid_of(view);
  if (!layout) return std::nullopt;
  const auto cells = static_cast<size_t>(element_count(layout->parts()));
  for (size_t cell = 0; cell < cells; ++cell) {
    const std::optional<TileId> tile = holder_of(view, *layout, cell);
    if (!tile) return std::nullopt;
    layout->tiles.push_back(*tile);
  }
  return layout;
}

StepIndex StorageMap::ready_of(const View& view) const {
  Shape middle = view.shape;
  for (int64_t& position : middle) position /= 2;
  StepIndex ready = before_all_steps;
  bindings_.trace(view, {view.offset + offset_of(middle, view.strides)}, [&](const Bindings::Source& source) {
    if (source.storage) ready = notes_[*source.storage].ready;
  });
  return ready;
}

std::optional<StorageId> StorageMap::free_storage(const View& view, int depth) const {
  constexpr int deepest = 4;
  if (view.storage)
    return is_unplaced(view) && base_order(view, (*this)[*view.storage].type.elements()) ? view.storage : std::nullopt;
  const Node& base = bindings_.node(view.node);
  const auto order = base_order(view, base.type.elements());
  if (depth == deepest || !base.is_view() || !order || !matching_axes(base.type.shape, view.shape, *order))
    return std::nullopt;
  if (base.as<Strided>() != nullptr) return free_storage(bindings_.view_of(view.node), depth + 1);
  std::optional<StorageId> first;
  for (size_t i = base.inputs.size(); i-- > 0;) {
    first = free_storage(bindings_.view_of(base.inputs[i]), depth + 1);
    if (!first || !(*this)[*first].loaded) return std::nullopt;
  }
  return first;
}

int64_t StorageMap::free_copies(const View& view) const {
  const std::optional<StorageId> id = free_storage(view);
  if (!id) return 0;
  const std::optional<size_t> group = notes_[*id].group;
  return group ? std::ssize(groups_[*group]) : 1;
}

StorageId StorageMap::add(Storage storage) {
  plan_.storages.push_back(std::move(storage));
  notes_.emplace_back();
  return static_cast<StorageId>(notes_.size() - 1);
}

void StorageMap::group(std::vector<StorageId> members) {
  for (const StorageId id : members) notes_[id].group = groups_.size();
  groups_.push_back(std::move(members));
}

StorageId StorageMap::allocate(DataType type, Layout layout) {
  const StorageId id = add({{type, layout.shape()}});
  notes_[id].is_result = true;
  notes_[id].last_use = now_;
  set_layout(id, std::move(layout));
  return id;
}

void StorageMap::hold(StorageId id) {
  memory_.hold((*this)[id].layout.value(), size_of((*this)[id].type.type));
  held_.emplace(notes_[id].last_use, id);
}

void StorageMap::finish(NodeId node) {
  now_ = node + 1;
  while (!held_.empty() && held_.begin()->first <= node) {
    const StorageId id = held_.extract(held_.begin()).mapped();
    if (notes_[id].last_use > node) {
      held_.emplace(notes_[id].last_use, id);
    } else {
      memory_.hold((*this)[id].layout.value(), -size_of((*this)[id].type.type));
    }
  }
}

void StorageMap::set_layout(StorageId id, Layout layout) {
  Storage& storage = (*this)[id];
  if (storage.layout) return;
  memory_.note_buffer(element_count(layout.blocks()) * size_of(storage.type.type));
  if (const std::optional<size_t> group = notes_[id].group) {
    for (const StorageId member : groups_[*group]) (*this)[member].layout = layout;
  }
  storage.layout = std::move(layout);
  if (!storage.loaded) hold(id);
}

void StorageMap::adopt(const View& view, const Layout& layout) {
  const Shape order = base_order(view, element_count(view.shape)).value();
  if (view.storage) return set_layout(*view.storage, layout.select(order));
  const Node& base = bindings_.node(view.node);
  const Layout of_base = layout.select(matching_axes(base.type.shape, view.shape, order).value());
  const auto* concat = base.as<Concat>();
  if (concat == nullptr) return adopt(bindings_.view_of(view.node), of_base);
  int64_t first = 0;
  for (const NodeId input : base.inputs) {
    const View part = bindings_.view_of(input);
    const int64_t end = first + part.shape[concat->axis];
    adopt(part, of_base.slice(concat->axis, first, end));
    first = end;
  }
}

void StorageMap::place_like(const View& view, Layout layout, std::span<const std::span<const TileId>> users) {
  const std::optional<StorageId> id = free_storage(view);
  if (!id) return;
  if ((*this)[*id].loaded) {
    const int64_t size = size_of(view.type) * free_copies(view);
    memory_.expect(element_count(view.shape) * size);
    for (size_t cell = 0; cell < layout.cells(); ++cell) {
      TileId& tile = layout.tiles[cell];
      tile = memory_.house(users.empty() ? std::span<const TileId>(&tile, 1) : users[cell],
                           element_count(layout.extents(cell)) * size);
    }
  }
  adopt(view, layout);
}

Layout StorageMap::plain_layout(const TensorType& type, const Shape& order, size_t steps) const {
  const int64_t size = size_of(type.type);
  const int64_t tiles = tiles_for(type.elements() * static_cast<int64_t>(steps), plan_.compute_tiles);
  // Whole rows spare later reductions an exchange, so they are kept unless they leave the tiles very unevenly loaded.
  constexpr int64_t tolerated_bytes = 2048;
  constexpr int64_t run_bytes = 32;
  Shape blocks = outer_blocks(type.shape, order, tiles);
  const int64_t surplus = (element_count(blocks) - type.elements() / tiles) * size;
  if (surplus > std::min(tolerated_bytes, memory_.imbalance_bytes()))
    blocks = even_blocks(type.shape, order, tiles, run_bytes / size);
  return Layout::blocked(type.shape, blocks, order);
}

void StorageMap::place_all(const View& view) {
  bindings_.visit_storages(view, [&](StorageId id) {
    const Storage& storage = (*this)[id];
    if (storage.layout) return;
    place_like(View::of(id, storage.type), plain_layout(storage.type, all_axes(storage.type.shape.size())));
  });
}

void StorageMap::Trial::assume(NodeId node, Layout grid) {
  const TensorType& type = map_.bindings_.node(node).type;
  map_.bindings_.bind(node, {.storage = map_.add({type, std::move(grid)})});
  nodes_.push_back(node);
}

StorageMap::Trial::~Trial() {
  for (const NodeId node : nodes_) {
    map_.bindings_.bind(node, {});
    map_.plan_.storages.pop_back();
    map_.notes_.pop_back();
  }
}

}  // namespace ipusim::compiler
