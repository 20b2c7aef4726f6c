#include "compiler/lower/storage.hpp"

#include <algorithm>
#include <limits>

#include "compiler/graph/fingerprint.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

constexpr int64_t outermost = std::numeric_limits<int64_t>::max();

HostTensor device_value(const Node& node) {
  return node.as<Constant>()->value.narrowed_to(node.type, fmt::format("the constant '{}'", node.label));
}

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

}  // namespace

Shape memory_order(std::span<const Grain> grains) {
  Shape order = all_axes(grains.size());
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return grains[a].stride > grains[b].stride; });
  return order;
}

StorageMap::StorageMap(const Module& module, ProgramBuilder& builder)
    : module_(module), builder_(builder), storages_(module.nodes.size()), settled_(module.nodes.size()) {
  for (const VariableInfo& variable : module.variables) {
    Storage& storage = *variables_.emplace_back(std::make_shared<Storage>(Storage{variable.type}));
    if (!variable.initial) continue;
    storage.tensor = builder.program().tensors.size();
    builder.program().tensors.push_back(
        {{.name = variable.name, .initial = *variable.initial, .variable = true, .source = variable.source}});
  }
}

void StorageMap::declare_constant(NodeId id) {
  const Node& node = module_.nodes[id];
  if (is_literal(node) || node.type.elements() == 0) return;
  bind(id, {.type = node.type, .tensor = builder_.program().tensors.size()});
  builder_.program().tensors.push_back({{.name = node.label,
                                         .initial = device_value(node),
                                         .folded = node.as<Constant>()->folded,
                                         .source = node.as<Constant>()->source}});
}

View StorageMap::view_of(NodeId id) const {
  const Node& node = module_.nodes[id];
  const auto* strided = storages_[id] ? nullptr : node.as<Strided>();
  if (strided != nullptr) return {node.inputs[0], node.type.type, strided->offset, node.type.shape, strided->strides};
  return {id, node.type.type, 0, node.type.shape, row_major_strides(node.type.shape)};
}

std::optional<HostTensor> StorageMap::literal_of(const View& view) const {
  if (storages_[view.base] || module_.nodes[view.base].as<Constant>() == nullptr) return std::nullopt;
  return device_value(module_.nodes[view.base]);
}

std::optional<Layout> StorageMap::layout_of(const View& view) const {
  const Storage* storage = storage_of(view);
  if (storage == nullptr || !storage->layout || builder_.is_io_tile(storage->layout->tiles[0])) return std::nullopt;
  const auto order = base_order(view, storage->type.elements());
  if (!order) return std::nullopt;
  const Shape shape = storage->layout->shape();
  Shape axes(view.shape.size(), -1);
  auto next = order->begin();
  for (const int64_t axis : all_axes(shape.size())) {
    if (shape[axis] == 1) continue;
    if (shape[axis] != view.shape[*next]) return std::nullopt;
    axes[*next++] = axis;
  }
  return storage->layout->select(axes);
}

std::vector<Grain> StorageMap::grains_of(const View& view) const {
  struct Probe {
    const Storage* storage;
    Shape position;
  };
  const auto probe = [&](const Shape& index) {
    Probe found{};
    trace(view.base, {view.offset + offset_of(index, view.strides)}, [&](const Source& source) {
      found = {source.storage, source.walk.from};
      if (found.storage == nullptr || !found.storage->layout) return;
      for (size_t axis = 0; axis < found.position.size(); ++axis)
        found.position[axis] += found.storage->layout->cuts[axis][source.walk.part[axis]];
    });
    return found;
  };
  const auto grain_between = [](const Probe& a, const Probe& b, int64_t extent) -> Grain {
    if (a.storage == nullptr || a.storage != b.storage || a.position == b.position) return {outermost, extent};
    if (!a.storage->layout) return {std::abs(b.position[0] - a.position[0]), extent};
    const Layout& layout = *a.storage->layout;
    const Shape strides = dense_strides(layout.shape(), layout.order);
    const auto axis = std::ranges::mismatch(a.position, b.position).in1 - a.position.begin();
    return {std::abs(offset_of(b.position, strides) - offset_of(a.position, strides)),
            ceil_div(layout.blocks()[axis], std::abs(b.position[axis] - a.position[axis]))};
  };

  // The middle avoids padding. Of two steps in a row, at most one wraps round an axis of the source.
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

Storage StorageMap::allocate(DataType type, Layout layout) {
  Storage storage{{type, layout.shape()}};
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    storage.places.push_back(
        {builder_.buffer(layout.tiles[cell], element_count(layout.extents(cell)) * size_of(type))});
  }
  storage.layout = std::move(layout);
  return storage;
}

View StorageMap::adopt(Storage storage) {
  const TensorType type = storage.type;
  storages_.push_back(std::make_shared<Storage>(std::move(storage)));
  return {static_cast<NodeId>(storages_.size() - 1), type.type, 0, type.shape, row_major_strides(type.shape)};
}

void StorageMap::place(Storage& storage, Layout layout, std::span<const std::vector<TileId>> users) {
  if (!storage.tensor) {
    const bool loops_back = storage.loops_back;
    storage = allocate(storage.type.type, std::move(layout));
    for (const Place& cell : storage.places) builder_.program().buffers[cell.buffer].loops_back = loops_back;
    return;
  }
  TensorBuffers& loaded = builder_.program().tensors[*storage.tensor];
  const LabelId label = builder_.add_label(loaded.tensor.name);
  const Shape strides = row_major_strides(layout.shape());
  loaded.tensor.placement.strides = pick(strides, layout.order);
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    const Shape extents = layout.extents(cell);
    const int64_t bytes = element_count(extents) * size_of(storage.type.type);
    TileId& tile = layout.tiles[cell];
    tile = builder_.home_for(users.empty() ? std::span<const TileId>(&tile, 1) : users[cell], bytes);
    loaded.buffers.push_back(builder_.persistent_buffer(tile, bytes, label));
    loaded.tensor.placement.pieces.push_back(
        {tile, {}, offset_of(layout.origin(cell), strides), pick(extents, layout.order)});
    storage.places.push_back({loaded.buffers.back()});
  }
  storage.layout = std::move(layout);
}

bool StorageMap::place_like(const View& view, Layout layout, std::span<const std::vector<TileId>> users) {
  Storage* storage = storage_of(view);
  if (storage == nullptr || storage->layout) return false;
  const auto order = base_order(view, storage->type.elements());
  if (!order) return false;
  std::vector<size_t> old_cells;
  layout = layout.select(*order, &old_cells);
  std::vector<std::vector<TileId>> reordered;
  for (size_t cell = 0; cell < users.size(); ++cell) reordered.push_back(users[old_cells[cell]]);
  place(*storage, std::move(layout), reordered);
  return true;
}

void StorageMap::place_all(const View& view) {
  for (std::vector<NodeId> pending = {view.base}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (Storage* storage = storages_[id].get()) {
      const Shape& shape = storage->type.shape;
      if (!storage->layout) place(*storage, spread(shape, all_axes(shape.size()), builder_.machine().chip.tiles), {});
    } else if (!settled_[id]) {
      settled_[id] = true;
      pending.insert(pending.end(), module_.nodes[id].inputs.begin(), module_.nodes[id].inputs.end());
    }
  }
}

void StorageMap::trace(NodeId base, const Walk& walk, const std::function<void(const Source&)>& visit) const {
  for (std::vector<std::pair<NodeId, Walk>> pending = {{base, walk}}; !pending.empty();) {
    const NodeId id = pending.back().first;
    const Walk next = std::move(pending.back().second);
    pending.pop_back();
    if (const Storage* storage = storages_[id].get()) {
      const std::vector<Cuts> flat = storage->layout ? std::vector<Cuts>() : uncut({storage->type.elements()});
      split(next, storage->layout ? storage->layout->cuts : flat, [&](const CellWalk& piece) {
        visit({storage, 0, piece});
      });
      continue;
    }
    const Node& node = module_.nodes[id];
    if (const auto* strided = node.as<Strided>()) {
      Shape shape = node.type.shape;
      Shape strides = strided->strides;
      coalesce(shape, strides);
      split(next, uncut(shape), [&](const CellWalk& piece) {
        pending.emplace_back(node.inputs[0], piece.through(strides, strided->offset));
      });
    } else if (const auto* concat = node.as<Concat>()) {
      std::vector<Cuts> grid = uncut(node.type.shape);
      Cuts& cuts = grid[concat->axis] = {0};
      for (const NodeId input : node.inputs)
        cuts.push_back(cuts.back() + module_.nodes[input].type.shape[concat->axis]);
      split(next, grid, [&](const CellWalk& piece) {
        const NodeId input = node.inputs[piece.part[concat->axis]];
        pending.emplace_back(input, piece.through(row_major_strides(module_.nodes[input].type.shape)));
      });
    } else {
      const HostTensor value = device_value(node);
      uint32_t bits = 0;
      std::memcpy(&bits, value.bytes().data(), value.bytes().size());
      split(next, {}, [&](const CellWalk& piece) { visit({nullptr, bits, piece}); });
    }
  }
}

}  // namespace ipusim::compiler
