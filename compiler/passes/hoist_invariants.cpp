#include <algorithm>
#include <map>

#include "compiler/graph/rewriter.hpp"
#include "compiler/passes/node_patterns.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// The values that move last for the whole program, so together they may take only one part in so many of the memory.
constexpr int64_t hoisted_memory_parts = 64;

/// For each node, the start of its program if the node runs whenever that does, and otherwise nothing. The start is the
/// program's Begin, or the seeding of the generators that stochastic rounding draws from.
std::vector<std::optional<NodeId>> certain_programs(const Module& module) {
  std::vector<std::optional<NodeId>> programs(module.nodes.size());
  std::vector<std::optional<NodeId>> open = {std::nullopt};
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    programs[id] = open.back();
    if (node.as<SeedTiles>() != nullptr && open.back()) open.back() = id;
    if (node.as<End>() != nullptr) open.pop_back();
    if (const auto* begin = node.as<Begin>()) {
      const bool runs = begin->kind == Begin::Kind::repeat && node.inputs.empty() && begin->count > 0;
      open.push_back(begin->kind == Begin::Kind::program ? id : runs ? open.back() : std::nullopt);
    }
  }
  return programs;
}

/// By the start of each program: the values that move there, together with what they are computed from.
std::map<NodeId, std::vector<NodeId>> invariant_operands(const Module& module, int64_t budget) {
  const std::vector<std::optional<NodeId>> programs = certain_programs(module);
  std::vector<bool> invariant = unchanging_nodes(module);
  // By node: whether it is invariant and takes steps to work out.
  std::vector<bool> computed(module.nodes.size());
  std::map<NodeId, std::vector<NodeId>> operands;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    const std::optional<NodeId> program = programs[id];
    if (invariant[id] || !program) continue;
    // Steps on integers stay in their place, since they may stop the run.
    const bool movable = node.is_view() || (only_step(node) != nullptr && is_float(node.type.type) &&
                                            !node.directives.in_sequence && !node.directives.io_tiles);
    invariant[id] = movable && std::ranges::all_of(node.inputs, [&](NodeId input) -> bool { return invariant[input]; });
    computed[id] = invariant[id];
    if (invariant[id] || node.as<Elementwise>() == nullptr) continue;
    for (const NodeId input : node.inputs) {
      const Node& view = module.nodes[input];
      if (!computed[input] || view.as<Strided>() == nullptr) continue;
      const NodeId operand = view.inputs[0];
      const TensorType& type = module.nodes[operand].type;
      if (type.elements() == view.type.elements() || type.bytes() > budget) continue;
      budget -= type.bytes();
      operands[*program].push_back(operand);
    }
  }
  return operands;
}

}  // namespace

void hoist_invariants(Module& module, const Machine& machine) {
  const auto operands = invariant_operands(module, machine.chip.tiles * machine.tile.memory / hoisted_memory_parts);
  if (operands.empty()) return;
  Rewriter rewriter(module);
  const auto existing = [&](NodeId id) { return rewriter[id]; };
  const auto keep = [&](NodeId id, const Tensors& /*inputs*/) { rewriter.keep(id); };
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    if (!rewriter[id]) rewriter.keep(id);
    if (const auto moved = operands.find(id); moved != operands.end()) {
      for (const NodeId operand : moved->second) copy_missing(module, operand, existing, keep);
    }
  }
  module = rewriter.finish();
}

}  // namespace ipusim::compiler
