#include "compiler/passes/stages.hpp"

#include <boost/pending/disjoint_sets.hpp>

#include <algorithm>
#include <utility>

#include "compiler/graph/scopes.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {

Stages::Stages(const Module& module, NodeId begin, NodeId end, const std::function<bool(NodeId)>& own)
    : first(begin + 1), stage(end - first), crossing(end - first) {
  // An inner scope has one stage, and so have all the uses of a resource.
  boost::disjoint_sets_with_storage<> units(stage.size());
  const auto unit = [&](NodeId id) { return units.find_set(size_t{id} - first); };
  std::map<Resource, NodeId> users;
  std::vector<NodeId> open;
  for (NodeId id = first; id < end; ++id) {
    const Node& node = module.nodes[id];
    if (!own(id)) continue;
    if (node.as<Begin>() != nullptr) open.push_back(id);
    if (!open.empty()) units.union_set(unit(id), unit(open.front()));
    if (const auto access = access_of(node))
      units.union_set(unit(id), unit(users.emplace(access->resource, id).first->second));
    crossing[id - first] = open.empty() && node.as<ChipCopy>() != nullptr;
    if (node.as<End>() != nullptr) open.pop_back();
    for (const NodeId input : node.inputs) {
      for_each_source(
          module, input, [&](NodeId next) { return next >= first && !own(next); },
          [&](NodeId source) {
            if (source >= first) edges.push_back({source, id});
          });
    }
  }

  // First as early as can be.
  const auto copies = std::count(crossing.begin(), crossing.end(), true);
  std::vector<int32_t> stages(stage.size());
  for (bool changed = true; std::exchange(changed, false);) {
    for (const StageEdge& edge : edges) {
      const int32_t earliest = stages[unit(edge.from)] + (crosses(edge.from) ? 1 : 0);
      if (earliest <= stages[unit(edge.to)]) continue;
      if (earliest > copies) {
        throw InputError(
            "the loop '{}' cannot be a pipeline: a variable, stream or buffer links '{}' to an earlier stage",
            module.nodes[begin].label, module.nodes[edge.to].label);
      }
      stages[unit(edge.to)] = earliest;
      count = std::max(count, earliest + 1);
      changed = true;
    }
  }

  // Then whatever only feeds others goes as late as they allow, so that less is kept from stage to stage.
  std::vector<bool> feeds(stage.size());
  std::vector<bool> anchored(stage.size());
  for (const StageEdge& edge : edges) {
    feeds[unit(edge.from)] = true;
    if (module.nodes[edge.to].has_effect()) anchored[unit(edge.to)] = true;
  }
  for (size_t i = 0; i < stages.size(); ++i) stages[i] = feeds[i] && !anchored[i] ? count - 1 : stages[i];
  for (bool changed = true; std::exchange(changed, false);) {
    for (auto edge = edges.rbegin(); edge != edges.rend(); ++edge) {
      const int32_t latest = stages[unit(edge->to)] - (crosses(edge->from) ? 1 : 0);
      changed |= latest < stages[unit(edge->from)];
      stages[unit(edge->from)] = std::min(stages[unit(edge->from)], latest);
    }
  }
  for (NodeId id = first; id < end; ++id) stage[id - first] = stages[unit(id)];
}

}  // namespace ipusim::compiler
