#include <algorithm>
#include <numeric>

#include "compiler/graph/rewriter.hpp"
#include "compiler/graph/scopes.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// By node: its share of what is to be balanced. A weight counts for its first user.
std::vector<double> shares_of(const Module& module, int64_t memory) {
  std::vector<double> weights(module.nodes.size());
  std::vector<double> work(module.nodes.size());
  std::vector<bool> counted(module.nodes.size());
  std::vector<bool> variable_counted(module.variables.size());
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (node.is_free() || node.known) continue;
    work[id] = static_cast<double>(node.type.elements());
    if (node.as<Contraction>() != nullptr) {
      const Shape& filters = module.nodes[node.inputs[1]].type.shape;
      work[id] *= static_cast<double>(element_count(filters)) / static_cast<double>(filters.front() * filters.back());
    }
    if (const auto* read = node.as<Read>(); read != nullptr && !variable_counted[read->variable]) {
      variable_counted[read->variable] = true;
      weights[id] = module.variables[read->variable].initial ? static_cast<double>(node.type.bytes()) : 0;
    }
    const auto leads_on = [&](NodeId next) {
      return !counted[next] &&
             (module.nodes[next].is_view() || (module.nodes[next].known && !module.nodes[next].is_free()));
    };
    for (const NodeId input : node.inputs) {
      for_each_source(module, input, leads_on, [&](NodeId source) {
        if (module.nodes[source].as<Constant>() != nullptr && !counted[source])
          weights[id] += static_cast<double>(module.nodes[source].type.bytes());
        counted[source] = true;
      });
      counted[input] = true;
    }
  }
  const double all_weights = std::max(std::accumulate(weights.begin(), weights.end(), 0.0), 1.0);
  const double all_work = std::max(std::accumulate(work.begin(), work.end(), 0.0), 1.0);
  const double for_work = all_weights > static_cast<double>(memory) / 4 ? 0 : 0.5;
  for (size_t id = 0; id < work.size(); ++id)
    work[id] = for_work * work[id] / all_work + (1 - for_work) * weights[id] / all_weights;
  return work;
}

}  // namespace

void shard_over_chips(Module& module, const Machine& machine, uint32_t chips) {
  const std::vector<double> shares = shares_of(module, machine.tile.memory * machine.chip.tiles * chips);
  const double all = std::max(std::accumulate(shares.begin(), shares.end(), 0.0), 1e-9);
  double done = 0;
  int32_t chip = 0;

  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    Node& node = module.nodes[id];
    // A chip's stretch starts with something worth moving for.
    const auto due = static_cast<int32_t>(std::min((done + shares[id] / 2) / all * chips, chips - 1.0));
    if ((node.as<Elementwise>() == nullptr || shares[id] / all * chips > 0.01) && shares[id] > 0)
      chip = std::max(chip, due);
    done += shares[id];

    node.directives.chip = node.as<HostStore>() != nullptr ? any_chip : chip;
  }
  // An input arrives where it is first used.
  std::vector<int32_t> first_user(module.nodes.size(), any_chip);
  for (auto id = static_cast<NodeId>(module.nodes.size()); id-- > 0;) {
    Node& node = module.nodes[id];
    if (node.is_view() || node.as<HostLoad>() != nullptr) node.directives.chip = first_user[id];
    for (const NodeId input : node.inputs) {
      if (node.chip() != any_chip && (first_user[input] == any_chip || node.chip() < first_user[input]))
        first_user[input] = node.chip();
    }
  }
  module.homes.clear();
  Rewriter rewriter(module);
  for (NodeId id = 0; id < module.nodes.size(); ++id) rewriter.keep(id);
  module = rewriter.finish();
}

}  // namespace ipusim::compiler
