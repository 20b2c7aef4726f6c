#include <utility>

#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {

void remove_dead_nodes(Module& module) {
  std::vector<bool> live(module.nodes.size());
  std::vector<NodeId> pending;
  // An assignment to a temporary matters once something that matters reads it.
  std::vector<std::vector<NodeId>> assignments(module.variables.size());
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const auto* assign = module.nodes[id].as<Assign>();
    if (assign != nullptr && !module.variables[assign->variable].initial) {
      assignments[assign->variable].push_back(id);
    } else if (module.nodes[id].has_effect()) {
      pending.push_back(id);
    }
  }
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (live[id]) continue;
    live[id] = true;
    const Node& node = module.nodes[id];
    pending.insert(pending.end(), node.inputs.begin(), node.inputs.end());
    if (const auto* read = node.as<Read>()) {
      for (const NodeId assignment : std::exchange(assignments[read->variable], {})) pending.push_back(assignment);
    }
  }
  std::deque<Node> kept;
  std::vector<NodeId> new_id(module.nodes.size());
  for (size_t id = 0; id < module.nodes.size(); ++id) {
    if (!live[id]) continue;
    new_id[id] = static_cast<NodeId>(kept.size());
    for (NodeId& input : kept.emplace_back(std::move(module.nodes[id])).inputs) input = new_id[input];
  }
  module.nodes = std::move(kept);
}

}  // namespace ipusim::compiler
