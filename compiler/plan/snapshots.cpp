#include "compiler/plan/snapshots.hpp"

#include <algorithm>
#include <utility>

#include "compiler/graph/scopes.hpp"

namespace ipusim::compiler {
namespace {

/// A shared layer names the variables of its first call, and a later call has its own in their places.
std::vector<uint32_t> variables_changed(const Module& module, const Scopes::Scope& function, const Node& first_call,
                                        const Node& call) {
  std::vector<uint32_t> variables;
  for (const Resource& resource : function.changed) {
    if (resource.kind != Resource::Kind::variable) continue;
    variables.push_back(resource.index);
    for (size_t index = 0; index < call.inputs.size(); ++index) {
      const auto* named = module.nodes[first_call.inputs[index]].as<Read>();
      const auto* own = module.nodes[call.inputs[index]].as<Read>();
      if (named != nullptr && own != nullptr && named->variable == resource.index) variables.back() = own->variable;
    }
  }
  return variables;
}

}  // namespace

std::vector<bool> reads_needing_copies(const Module& module) {
  const auto count = static_cast<NodeId>(module.nodes.size());
  const Scopes scopes(module);
  std::vector<std::vector<NodeId>> assignments(module.variables.size());
  // `loop_of` has the Begin of the innermost loop that each node is in, and `outer` that of the loop around each loop.
  constexpr NodeId none = 0;
  std::vector<NodeId> loop_of(count);
  std::map<NodeId, NodeId> outer;
  std::map<uint32_t, const Node*> first_calls;
  NodeId loop = none;
  for (NodeId id = 0; id < count; ++id) {
    const Node& node = module.nodes[id];
    if (const auto* assign = node.as<Assign>()) assignments[assign->variable].push_back(id);
    if (const auto* invoke = node.as<Invoke>()) {
      const Node& first_call = *first_calls.try_emplace(invoke->function, &node).first->second;
      for (const uint32_t variable : variables_changed(module, scopes.invoked(*invoke), first_call, node))
        assignments[variable].push_back(id);
    }
    loop_of[id] = loop;
    const auto* begin = node.as<Begin>();
    if (begin != nullptr && (begin->kind == Begin::Kind::repeat || begin->kind == Begin::Kind::loop))
      outer[id] = std::exchange(loop, id);
    if (loop != none && scopes.at(loop).end == id) loop = outer[loop];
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
    // If the last use is in a loop that starts after the Read, every iteration needs the value.
    NodeId needed_until = last_use[id];
    for (NodeId around = loop_of[needed_until]; around > id; around = outer[around])
      needed_until = scopes.at(around).end;
    const auto next = std::ranges::upper_bound(assignments[read->variable], id);
    copies[id] = next != assignments[read->variable].end() && *next < needed_until;
  }
  return copies;
}

}  // namespace ipusim::compiler
