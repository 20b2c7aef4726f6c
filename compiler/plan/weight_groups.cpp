#include "compiler/plan/weight_groups.hpp"

#include <numeric>

namespace ipusim::compiler {

std::vector<std::vector<NodeId>> weight_groups(const Module& module) {
  // A weight may serve several functions, as in a training step, and then their groups are one. This is a union-find.
  std::vector<NodeId> parents(module.nodes.size());
  std::iota(parents.begin(), parents.end(), 0);
  const auto root = [&](NodeId id) {
    while (parents[id] != id) id = parents[id] = parents[parents[id]];
    return id;
  };
  std::map<uint32_t, NodeId> first_reads;
  const auto weight = [&](NodeId id) {
    const auto* read = module.nodes[id].as<Read>();
    return read == nullptr ? id : first_reads.try_emplace(read->variable, id).first->second;
  };

  std::map<uint32_t, const Node*> first_calls;
  for (const Node& node : module.nodes) {
    const auto* invoke = node.as<Invoke>();
    if (invoke == nullptr) continue;
    const Node& first = *first_calls.try_emplace(invoke->function, &node).first->second;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const NodeId joined = root(weight(node.inputs[i]));
      parents[joined] = root(weight(first.inputs[i]));
    }
  }

  std::map<NodeId, std::vector<NodeId>> members;
  for (NodeId id = 0; id < parents.size(); ++id) {
    if (const NodeId leader = root(id); leader != id)
      members.try_emplace(leader, 1, leader).first->second.push_back(id);
  }
  std::vector<std::vector<NodeId>> groups;
  groups.reserve(members.size());
  for (auto& [leader, group] : members) groups.push_back(std::move(group));
  return groups;
}

}  // namespace ipusim::compiler
