#include <map>
#include <span>

#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// A formula's inputs are all on a tile at once, so there cannot be any number of them.
constexpr size_t max_members = 48;

/// Makes the last of `members`, which are in program order, compute them all. Only that one may be a reduction.
void merge(Module& module, const std::vector<NodeId>& members) {
  Node& last = module.nodes[members.back()];
  auto* reduce = std::get_if<Reduce>(&last.op);
  if (reduce != nullptr && members.size() == 1) return;
  Elementwise formula;
  std::vector<NodeId> inputs;
  std::map<NodeId, Elementwise::Operand> values;
  for (const NodeId member : std::span(members).first(members.size() - (reduce != nullptr ? 1 : 0))) {
    const Node& node = module.nodes[member];
    const auto first_step = static_cast<uint32_t>(formula.steps.size());
    for (Elementwise::Step step : node.as<Elementwise>()->steps) {
      for (Elementwise::Operand& operand : step.operands) {
        if (operand.is_step) {
          operand.index += first_step;
          continue;
        }
        const NodeId source = node.inputs[operand.index];
        const auto [value, fresh] =
            values.emplace(source, Elementwise::Operand{false, static_cast<uint32_t>(inputs.size())});
        if (fresh) inputs.push_back(source);
        operand = value->second;
      }
      if (step.label.empty()) step.label = node.label;
      formula.steps.push_back(std::move(step));
    }
    values[member] = {true, static_cast<uint32_t>(formula.steps.size() - 1)};
  }
  // A conversion for an output is no operation of the model, so profiles name the formula after its last one that is.
  for (auto member = members.rbegin(); !last.origin && member != members.rend(); ++member) {
    const Node& node = module.nodes[*member];
    if (!node.origin) continue;
    Origin origin = *node.origin;
    if (origin.name.empty()) origin.name = node.label;
    last.origin = std::make_shared<Origin>(std::move(origin));
  }
  last.inputs = std::move(inputs);
  if (reduce != nullptr) {
    reduce->terms = std::move(formula);
  } else {
    last.op = std::move(formula);
  }
}

/// The terms of a reduction are folded in pieces, and no piece of an int64 sum may be checked for overflow.
bool takes_terms(const Node& node) {
  const auto* reduce = node.as<Reduce>();
  return reduce != nullptr && reduce->terms.steps.empty() && !node.is_int64();
}

}  // namespace

void fuse_elementwise(Module& module) {
  constexpr NodeId unused = ~0U;
  constexpr NodeId several = unused - 1;
  // Going backwards, a node joins its users' group if they are all in one. A group is named for its last node.
  std::vector<NodeId> users_group(module.nodes.size(), unused);
  std::map<NodeId, std::vector<NodeId>> groups;
  for (auto id = static_cast<NodeId>(module.nodes.size()); id-- > 0;) {
    const Node& node = module.nodes[id];
    NodeId group = several;
    if (node.as<Elementwise>() != nullptr) {
      group = users_group[id];
      if (group >= several || node.directives.sealed || module.nodes[group].scope != node.scope ||
          groups[group].size() >= max_members)
        group = id;
      groups[group].push_back(id);
    } else if (takes_terms(node)) {
      groups[group = id].push_back(id);
    }
    for (const NodeId input : node.inputs) {
      users_group[input] = users_group[input] == unused || users_group[input] == group ? group : several;
    }
  }
  for (auto& [last, members] : groups) {
    std::reverse(members.begin(), members.end());
    merge(module, members);
  }
}

}  // namespace ipusim::compiler
