#include "compiler/lower/snapshots.hpp"

#include <algorithm>

namespace ipusim::compiler {

std::vector<bool> reads_needing_copies(const Module& module) {
  const auto count = static_cast<NodeId>(module.nodes.size());
  struct Loop {
    NodeId begin;
    NodeId end;
  };
  std::vector<Loop> loops;
  std::vector<NodeId> open;
  std::vector<std::vector<NodeId>> assignments(module.variables.size());
  for (NodeId id = 0; id < count; ++id) {
    const Node& node = module.nodes[id];
    if (const auto* assign = node.as<Assign>()) assignments[assign->variable].push_back(id);
    if (node.as<Begin>() != nullptr) open.push_back(id);
    if (node.as<End>() == nullptr) continue;
    const Begin::Kind kind = module.nodes[open.back()].as<Begin>()->kind;
    if (kind == Begin::Kind::repeat || kind == Begin::Kind::loop) loops.push_back({open.back(), id});
    open.pop_back();
  }

  std::vector<NodeId> last_use(count);
  std::vector<bool> copies(count);
  for (NodeId id = count; id-- > 0;) {
    const Node& node = module.nodes[id];
    // A view is only read when its users are.
    for (const NodeId input : node.inputs)
      last_use[input] = std::max(last_use[input], node.is_view() ? last_use[id] : id);
    const auto* read = node.as<Read>();
    if (read == nullptr) continue;
    NodeId needed_until = last_use[id];
    for (const Loop& loop : loops) {
      if (loop.begin > id && loop.begin < needed_until) needed_until = std::max(needed_until, loop.end);
    }
    const auto next = std::ranges::upper_bound(assignments[read->variable], id);
    copies[id] = next != assignments[read->variable].end() && *next < needed_until;
  }
  return copies;
}

}  // namespace ipusim::compiler
