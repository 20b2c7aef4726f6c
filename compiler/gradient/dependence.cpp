#include "compiler/gradient/dependence.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

namespace ipusim::compiler {
namespace {

bool is_checkpoint(const Node& node) { return node.as<Surrogate>() != nullptr && node.as<Surrogate>()->checkpoint; }

bool can_repeat(const Node& node) {
  return !node.has_effect() && !node.is_free() && !is_checkpoint(node) && node.as<Read>() == nullptr &&
         node.as<Parameter>() == nullptr && node.as<CallResult>() == nullptr && node.as<Collective>() == nullptr;
}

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

/// By node, from `first`.
std::vector<int> segments_of(const Module& module, NodeId first, NodeId last) {
  const auto count = [&](const auto& which) {
    return std::count_if(module.nodes.begin() + first, module.nodes.begin() + last + 1, which);
  };
  const auto is_product = [](const Node& node) { return node.as<Contraction>() != nullptr; };
  const bool by_products = count(is_product) >= 4;
  const auto is_layer = [&](const Node& node) { return by_products ? is_product(node) : can_repeat(node); };
  const int64_t length = count(is_checkpoint) > 0 ? last : std::lround(std::ceil(std::sqrt(count(is_layer))));

  std::vector<int> segments;
  int segment = 0;
  int64_t layers = 0;
  int32_t chip = any_chip;
  for (NodeId id = first; id <= last; ++id) {
    const Node& node = module.nodes[id];
    const bool moves = can_repeat(node) && node.chip() != any_chip && std::exchange(chip, node.chip()) != node.chip();
    if (moves || is_checkpoint(node) || (is_layer(node) && layers == length)) {
      ++segment;
      layers = 0;
    }
    layers += is_layer(node) ? 1 : 0;
    segments.push_back(segment);
  }
  return segments;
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
      const bool skips_first = node.as<Surrogate>() != nullptr && !is_checkpoint(node);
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

std::vector<bool> choose_recomputed(const Module& module, NodeId first, NodeId last, bool in_function) {
  if (last < first) return {};
  const std::vector<int> segments = in_function ? std::vector<int>(last + 1 - first) : segments_of(module, first, last);
  std::vector<int> last_user = segments;
  std::vector<bool> recomputed(segments.size());
  for (NodeId id = last + 1; id-- > first;) {
    const Node& node = module.nodes[id];
    const int segment = segments[id - first];
    // The backward pass starts in the last segment, so there is nothing to gain there.
    recomputed[id - first] =
        can_repeat(node) && last_user[id - first] == segment && (in_function || segment < segments.back());
    for (const NodeId input : node.inputs) {
      if (input >= first)
        last_user[input - first] = std::max(last_user[input - first], node.is_view() ? last_user[id - first] : segment);
    }
  }
  return recomputed;
}

}  // namespace ipusim::compiler
