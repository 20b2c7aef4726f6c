// A front end assigns its variables at the end of a program. A cache that is scattered into and then read is better
// assigned at once: its readers then read the variable itself, and nothing stands between the update and its
// assignment.

#include <map>

#include "compiler/graph/rewriter.hpp"
#include "compiler/passes/node_patterns.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// Whether a node is the last of some scatters into the present value of a variable.
bool scatters_into(const Module& module, NodeId id, uint32_t variable) {
  if (module.nodes[id].as<Scatter>() == nullptr) return false;
  while (module.nodes[id].as<Scatter>() != nullptr) id = module.nodes[id].inputs[0];
  const auto* read = module.nodes[id].as<Read>();
  return read != nullptr && read->variable == variable;
}

/// By scatter: the assignment that can directly follow it.
std::map<NodeId, NodeId> early_assignments(const Module& module) {
  const std::vector<uint32_t> uses = use_counts(module);
  std::map<NodeId, NodeId> found;
  std::vector<NodeId> last_mentions(module.variables.size());
  // A call may use any variable, and an exit may skip the assignment.
  NodeId last_call = 0;
  std::map<uint32_t, NodeId> last_exits;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (node.as<Invoke>() != nullptr) last_call = id;
    if (node.as<ExitUnless>() != nullptr) last_exits[node.scope] = id;
    if (const auto* read = node.as<Read>()) last_mentions[read->variable] = id;
    const auto* assign = node.as<Assign>();
    if (assign == nullptr) continue;
    const NodeId value = node.inputs[0];
    const NodeId barrier = std::max({last_mentions[assign->variable], last_call, last_exits[node.scope]});
    if (value > barrier && uses[value] > 1 && scatters_into(module, value, assign->variable) &&
        may_absorb(node, module.nodes[value]))
      found.emplace(value, id);
    last_mentions[assign->variable] = id;
  }
  return found;
}

}  // namespace

void assign_early(Module& module) {
  const std::map<NodeId, NodeId> assignments = early_assignments(module);
  if (assignments.empty()) return;
  Rewriter rewriter(module);
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    if (rewriter[id]) continue;
    rewriter.keep(id);
    const auto assignment = assignments.find(id);
    if (assignment == assignments.end()) continue;
    Node assign = module.nodes[assignment->second];
    assign.label = module.nodes[id].label;
    assign.origin = module.nodes[id].origin;
    rewriter[assignment->second] = copy_node(rewriter.graph(), assign, {rewriter[id]});
    Node read = module.nodes[id];
    read.op = Read{std::get<Assign>(assign.op).variable};
    rewriter[id] = copy_node(rewriter.graph(), read, {});
  }
  module = rewriter.finish();
}

}  // namespace ipusim::compiler
