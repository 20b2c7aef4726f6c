#pragma once

// Questions about nodes that several passes ask.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

inline Tensor input_of(Tensor x, size_t index) { return {x.graph(), x.node().inputs[index]}; }

/// The step of an element-wise node that has just one, and otherwise null.
inline const Elementwise::Step* only_step(const Node& node) {
  const auto* formula = node.as<Elementwise>();
  return formula != nullptr && formula->steps.size() == 1 ? formula->steps.data() : nullptr;
}

inline bool is_float_step(const Node& node, ScalarOp op) {
  const Elementwise::Step* step = only_step(node);
  return step != nullptr && step->op == op && step->floats;
}

/// Whether the node only converts a narrow float to float32.
inline bool is_widening(const Module& module, const Node& node) {
  return is_float_step(node, ScalarOp::cast) && node.type.type == DataType::float32 &&
         is_narrow_float(module.nodes[node.inputs[0]].type.type);
}

/// Whether a pass may do the work of `producer` as a part of `user`.
inline bool may_absorb(const Node& user, const Node& producer) {
  return producer.scope == user.scope && producer.chip() == user.chip() && !producer.directives.sealed &&
         producer.directives.io_tiles == user.directives.io_tiles;
}

/// For each node, how many operands of other nodes it is.
inline std::vector<uint32_t> use_counts(const Module& module) {
  std::vector<uint32_t> uses(module.nodes.size());
  for (const Node& node : module.nodes) {
    for (const NodeId input : node.inputs) ++uses[input];
  }
  return uses;
}

/// For each node, whether it is a constant, a variable that only the host writes, or a view of those. Such a node has
/// one value throughout a run.
inline std::vector<bool> unchanging_nodes(const Module& module) {
  std::vector<bool> assigned(module.variables.size());
  for (const Node& node : module.nodes) {
    if (const auto* assign = node.as<Assign>()) assigned[assign->variable] = true;
  }
  std::vector<bool> unchanging(module.nodes.size());
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    const auto* read = node.as<Read>();
    bool fixed = read != nullptr ? !assigned[read->variable] : node.is_free();
    for (const NodeId input : node.inputs) fixed = fixed && unchanging[input];
    unchanging[id] = fixed;
  }
  return unchanging;
}

}  // namespace ipusim::compiler
