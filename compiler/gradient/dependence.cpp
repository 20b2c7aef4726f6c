#include "compiler/gradient/dependence.hpp"

#include <algorithm>
#include <set>
#include <utility>

namespace ipusim::compiler {
namespace {

/// The floats, apart from its own temporaries, that a function changes, and those that its results are made from.
struct Reach {
  std::set<Resource> changed;
  std::set<Resource> used;
};

const Reach& reach_of(const Graph& function, std::map<const Graph*, Reach>& known) {
  const auto [entry, fresh] = known.try_emplace(&function);
  Reach& reach = entry->second;
  if (!fresh) return reach;
  const Module& module = function.module();
  std::vector<bool> used(module.nodes.size());
  for (const NodeId result : module.results) used[result] = true;
  for (size_t id = module.nodes.size(); id-- > 0;) {
    const Node& node = module.nodes[id];
    for (const NodeId input : node.inputs) used[input] = used[input] || used[id];
    if (const auto* call = node.as<FunctionCall>()) {
      const Reach inner = reach_of(*function.functions()[call->function], known);
      reach.changed.insert(inner.changed.begin(), inner.changed.end());
      if (used[id]) reach.used.insert(inner.used.begin(), inner.used.end());
    }
    const auto access = access_of(node);
    if (!access || (access->resource.kind == Resource::Kind::variable &&
                    function.root().module().variables[access->resource.index].owner == &function))
      continue;
    if (access->changes) reach.changed.insert(access->resource);
    if (!access->changes && used[id] && is_float(node.type.type)) reach.used.insert(access->resource);
  }
  return reach;
}

}  // namespace

Dependence::Dependence(const Graph& graph, const std::vector<NodeId>& inputs)
    : first_(inputs.empty() ? graph.module().nodes.size() : std::ranges::min(inputs)),
      kinds_(graph.module().nodes.size() - first_) {
  const Module& module = graph.module();
  std::map<const Graph*, Reach> reaches;
  for (const NodeId input : inputs) kinds_[input - first_] = Kind::smooth;
  // What a loop stores reaches its earlier nodes too, so this goes on until no more is stored.
  std::set<Resource> stored;
  for (size_t known = ~size_t{0}; std::exchange(known, stored.size()) != stored.size();) {
    for (NodeId id = first_; id < module.nodes.size(); ++id) {
      const Node& node = module.nodes[id];
      const bool skips_first = node.as<Surrogate>() != nullptr && !node.as<Surrogate>()->checkpoint;
      bool depends = false;
      for (size_t i = skips_first ? 1 : 0; i < node.inputs.size(); i += skips_first ? 2 : 1)
        depends |= of(node.inputs[i]) != Kind::none;
      const auto access = access_of(node);
      if (access && access->changes && depends) stored.insert(access->resource);
      Kind& kind = kinds_[id - first_];
      if (const auto* call = node.as<FunctionCall>()) {
        const Reach& reach = reach_of(*graph.functions()[call->function], reaches);
        const bool reads_stored =
            std::ranges::any_of(reach.used, [&](const Resource& resource) { return stored.contains(resource); });
        if (reads_stored) kind = Kind::stored;
        if (depends || reads_stored) stored.insert(reach.changed.begin(), reach.changed.end());
      }
      if (kind != Kind::none || (!is_float(node.type.type) && node.as<FunctionCall>() == nullptr)) continue;
      kind = access && stored.contains(access->resource) ? Kind::stored : depends ? Kind::smooth : Kind::none;
    }
  }
}

}  // namespace ipusim::compiler
