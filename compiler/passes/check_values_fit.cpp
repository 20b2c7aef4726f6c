// Lowering takes host time and memory for each piece of each tensor, and a model of a few bytes can describe tensors of
// any size. This lower bound on the memory that they need takes time only for each node.

#include <algorithm>

#include "compiler/passes/passes.hpp"
#include "compiler/tile/allocation.hpp"

namespace ipusim::compiler {
namespace {

/// Below this, lowering is quick, and its error says more: which tile is the fullest, and with what.
constexpr int64_t quickly_lowered_bytes = 64 << 20;

/// The operands that are laid out whole on the tiles, even if they are views that repeat or pad a small tensor.
int64_t whole_operand_bytes(const Module& module, const Node& node) {
  const bool whole = node.as<Reduce>() != nullptr || node.as<HostStore>() != nullptr || node.as<Assign>() != nullptr ||
                     node.as<RemoteStore>() != nullptr || node.as<Collective>() != nullptr;
  return whole ? module.nodes[node.inputs.back()].type.bytes() : 0;
}

struct Uses {
  /// The last node that reads it, directly or through views.
  NodeId last = 0;
  /// Something other than an element-wise operation reads it, so no fused formula can hide it.
  bool leaves_formula = false;
};

std::vector<Uses> uses_of(const Module& module) {
  std::vector<Uses> uses(module.nodes.size());
  for (auto id = static_cast<NodeId>(module.nodes.size()); id-- > 0;) {
    const Node& node = module.nodes[id];
    for (const NodeId input : node.inputs) {
      uses[input].last = std::max(uses[input].last, node.is_view() ? uses[id].last : id);
      uses[input].leaves_formula |= node.as<Elementwise>() == nullptr;
    }
  }
  return uses;
}

}  // namespace

void check_values_fit(const Module& module, const Machine& machine) {
  constexpr int64_t mebibyte = 1 << 20;
  int64_t chips = 1;
  for (const Node& node : module.nodes) chips = std::max<int64_t>(chips, node.chip() + 1);
  const int64_t chip_bytes = machine.chip.tiles * machine.tile.memory;
  const auto check = [&](const Node& node, int64_t bytes, int64_t capacity) {
    if (bytes <= std::max(capacity, quickly_lowered_bytes)) return;
    throw OutOfMemory("the values at step '{}' need at least {} MiB, and all the tiles together have {} MiB of memory",
                      node.label, ceil_div(bytes, mebibyte), capacity / mebibyte);
  };

  const std::vector<Uses> uses = uses_of(module);
  std::vector<int64_t> freed_at(module.nodes.size());
  int64_t live = 0;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (node.is_free() || node.as<Read>() != nullptr) continue;
    check(node, std::max(node.type.bytes(), whole_operand_bytes(module, node)), chip_bytes);
    live -= freed_at[id];
    if (uses[id].last <= id || (node.as<Elementwise>() != nullptr && !uses[id].leaves_formula)) continue;
    live += node.type.bytes();
    freed_at[uses[id].last] += node.type.bytes();
    check(node, live, chips * chip_bytes);
  }
}

}  // namespace ipusim::compiler
