#include "compiler/plan/bindings.hpp"

#include <fmt/core.h>

#include "compiler/graph/fingerprint.hpp"

namespace ipusim::compiler {

HostTensor device_value(const Node& constant) {
  return constant.as<Constant>()->value.narrowed_to(constant.type, fmt::format("the constant '{}'", constant.label));
}

Bindings::Bindings(const Module& module)
    : module_(module), storages_(module.nodes.size()), visited_(module.nodes.size()) {
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    const auto* concat = node.as<Concat>();
    if (concat == nullptr) continue;
    std::vector<Cuts>& grid = concat_grids_[id];
    for (const int64_t extent : node.type.shape) grid.push_back({0, extent});
    Cuts& cuts = grid[concat->axis] = {0};
    for (const NodeId input : node.inputs) cuts.push_back(cuts.back() + module.nodes[input].type.shape[concat->axis]);
  }
}

void Bindings::bind(NodeId id, const NodePlan& plan) {
  storages_[id] = plan.storage;
  if (plan.input_copy) storages_[module_.nodes[id].inputs[0]] = plan.input_copy;
}

View Bindings::view_of(NodeId id) const {
  const Node& node = module_.nodes[id];
  const auto* strided = storages_[id] ? nullptr : node.as<Strided>();
  if (strided == nullptr)
    return {storages_[id], id, node.type.type, 0, node.type.shape, row_major_strides(node.type.shape)};
  const NodeId base = node.inputs[0];
  return {storages_[base], base, node.type.type, strided->offset, node.type.shape, strided->strides};
}

std::optional<HostTensor> Bindings::literal_of(const View& view) const {
  if (view.storage || module_.nodes[view.node].as<Constant>() == nullptr) return std::nullopt;
  return device_value(module_.nodes[view.node]);
}

void Bindings::visit_storages(const View& view, const std::function<void(StorageId)>& visit) {
  if (view.storage) return visit(*view.storage);
  for (std::vector<NodeId> pending = {view.node}; !pending.empty();) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (const std::optional<StorageId> storage = storages_[id]) {
      visit(*storage);
    } else if (!visited_[id]) {
      visited_[id] = true;
      pending.insert(pending.end(), module_.nodes[id].inputs.begin(), module_.nodes[id].inputs.end());
    }
  }
}

void Bindings::trace(const View& view, const Walk& walk, const std::function<void(const Source&)>& visit) const {
  if (view.storage) return visit({view.storage, 0, walk});
  boost::container::small_vector<std::pair<NodeId, Walk>, 8> pending;
  pending.emplace_back(view.node, walk);
  while (!pending.empty()) {
    const NodeId id = pending.back().first;
    const Walk next = std::move(pending.back().second);
    pending.pop_back();
    const Node& node = module_.nodes[id];
    if (storages_[id]) {
      visit({storages_[id], 0, next});
    } else if (const auto* strided = node.as<Strided>()) {
      Shape shape = node.type.shape;
      Shape strides = strided->strides;
      coalesce(shape, strides);
      split_uncut(next, shape, [&](const CellWalk& piece) {
        pending.emplace_back(node.inputs[0], piece.through(strides, strided->offset));
      });
    } else if (const auto* concat = node.as<Concat>()) {
      split(next, concat_grids_.at(id), [&](const CellWalk& piece) {
        const NodeId input = node.inputs[piece.part[concat->axis]];
        pending.emplace_back(input, piece.through(row_major_strides(module_.nodes[input].type.shape)));
      });
    } else if (!is_literal(node)) {
      visit({std::nullopt, 0, next});
    } else {
      const HostTensor value = device_value(node);
      uint32_t bits = 0;
      std::memcpy(&bits, value.bytes().data(), value.bytes().size());
      for (size_t filled = value.bytes().size(); filled > 0 && filled < sizeof(bits); filled *= 2)
        bits |= bits << (8 * filled);
      visit({std::nullopt, bits, next});
    }
  }
}

}  // namespace ipusim::compiler
