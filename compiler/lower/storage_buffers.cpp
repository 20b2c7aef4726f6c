#include "compiler/lower/storage_buffers.hpp"

#include "compiler/plan/bindings.hpp"

namespace ipusim::compiler {

StorageBuffers::StorageBuffers(const Module& module, const std::deque<Storage>& storages, ProgramBuilder& builder)
    : storages_(storages), builder_(builder), places_(storages.size()) {
  for (StorageId id = 0; id < module.variables.size(); ++id) {
    const VariableInfo& variable = module.variables[id];
    if (variable.initial)
      declare(id, {.name = variable.name, .initial = *variable.initial, .variable = true, .source = variable.source});
  }
}

void StorageBuffers::declare_constant(StorageId id, const Node& node) {
  const auto& constant = std::get<Constant>(node.op);
  declare(id,
          {.name = node.label, .initial = device_value(node), .folded = constant.folded, .source = constant.source});
}

void StorageBuffers::declare(StorageId id, StoredTensor tensor) {
  tensors_[id] = builder_.program().tensors.size();
  builder_.program().tensors.push_back({std::move(tensor)});
}

const std::vector<Place>& StorageBuffers::places(StorageId id) {
  std::vector<Place>& places = places_[id];
  if (!places.empty()) return places;
  const Storage& storage = storages_[id];
  places.reserve(storage.layout.value().cells());
  if (storage.loaded) {
    add_loaded_buffers(storage, builder_.program().tensors[tensors_.at(id)], places);
  } else {
    add_buffers(storage, places);
  }
  return places;
}

void StorageBuffers::add_buffers(const Storage& storage, std::vector<Place>& places) {
  const Layout& layout = storage.layout.value();
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    places.push_back(
        {builder_.buffer(layout.tiles[cell], element_count(layout.extents(cell)) * size_of(storage.type.type))});
    builder_.program().buffers.back().loops_back = storage.loops_back;
  }
}

void StorageBuffers::add_loaded_buffers(const Storage& storage, TensorBuffers& loaded, std::vector<Place>& places) {
  const Layout& layout = storage.layout.value();
  const LabelId label = builder_.add_label(loaded.tensor.name);
  const Shape strides = row_major_strides(layout.shape());
  loaded.tensor.placement.strides = pick(strides, layout.order);
  for (size_t cell = 0; cell < layout.cells(); ++cell) {
    const Shape extents = layout.extents(cell);
    const TileId tile = layout.tiles[cell];
    loaded.buffers.push_back(
        builder_.persistent_buffer(tile, element_count(extents) * size_of(storage.type.type), label));
    loaded.tensor.placement.pieces.push_back(
        {tile, {}, offset_of(layout.origin(cell), strides), pick(extents, layout.order)});
    places.push_back({loaded.buffers.back()});
  }
}

}  // namespace ipusim::compiler
