#include "compiler/graph/scopes.hpp"

#include <algorithm>
#include <unordered_set>

namespace ipusim::compiler {
namespace {

void include(Scopes::Scope& outer, const Scopes::Scope& inner) {
  outer.chips |= inner.chips;
  for (const auto& [resource, count] : inner.uses) outer.uses[resource] = std::min(outer.uses[resource] + count, 2);
  outer.changed.insert(inner.changed.begin(), inner.changed.end());
}

}  // namespace

Scopes::Scopes(const Module& module) {
  std::vector<NodeId> open;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (node.as<Begin>() != nullptr) open.push_back(id);
    if (open.empty()) continue;
    Scope& scope = scopes_[open.back()];
    if (const auto* invoke = node.as<Invoke>()) include(scope, invoked(*invoke));
    if (!node.is_free() && !node.is_control()) scope.chips |= chip_bit(node.chip());
    if (const auto access = access_of(node)) {
      scope.uses[access->resource] = std::min(scope.uses[access->resource] + 1, 2);
      if (access->changes) scope.changed.insert(access->resource);
    }
    if (node.as<End>() == nullptr) continue;
    const auto& begin = std::get<Begin>(module.nodes[open.back()].op);
    scope.end = id;
    // A loop that does nothing may still never end.
    if (scope.chips.none() && begin.kind == Begin::Kind::loop) scope.chips.set(0);
    if (begin.kind == Begin::Kind::function) functions_[begin.first] = open.back();
    open.pop_back();
    if (!open.empty() && begin.kind != Begin::Kind::function) include(scopes_[open.back()], scope);
  }
}

void for_each_source(const Module& module, NodeId id, const std::function<bool(NodeId)>& passes_through,
                     const std::function<void(NodeId)>& visit) {
  if (!passes_through(id)) return visit(id);
  std::unordered_set<NodeId> seen;
  for (std::vector<NodeId> pending = module.nodes[id].inputs; !pending.empty();) {
    const NodeId next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    if (passes_through(next)) {
      pending.insert(pending.end(), module.nodes[next].inputs.begin(), module.nodes[next].inputs.end());
    } else {
      visit(next);
    }
  }
}

}  // namespace ipusim::compiler
