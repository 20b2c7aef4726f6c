#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {

void remove_dead_nodes(Module& module) {
  std::vector<bool> live(module.nodes.size());
  for (size_t id = module.nodes.size(); id-- > 0;) {
    if (module.nodes[id].has_effect()) live[id] = true;
    if (!live[id]) continue;
    for (const NodeId input : module.nodes[id].inputs) live[input] = true;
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
