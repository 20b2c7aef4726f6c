#include <algorithm>

#include "compiler/graph/node_queries.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/passes/node_patterns.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {

void copy_shared_weights(Module& module) {
  if (std::ranges::none_of(module.nodes, [](const Node& node) { return node.chip() > 0; })) return;
  const std::vector<bool> unchanging = unchanging_nodes(module);
  // By a variable and a chip: its copy there.
  std::map<std::pair<uint32_t, int32_t>, uint32_t> copies;
  const auto distant_weight = [&](const Node& user, size_t input) -> std::optional<uint32_t> {
    if (user.as<Contraction>() == nullptr && (user.as<Gather>() == nullptr || input > 0)) return std::nullopt;
    NodeId id = user.inputs[input];
    id = viewed_by(module, id);
    const auto* read = module.nodes[id].as<Read>();
    if (read == nullptr || !unchanging[id] || module.variables[read->variable].source < 0 || user.known ||
        module.nodes[id].chip() == user.chip())
      return std::nullopt;
    return read->variable;
  };
  for (const Node& node : module.nodes) {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const std::optional<uint32_t> variable = distant_weight(node, i);
      if (variable && copies.try_emplace({*variable, node.chip()}, module.variables.size()).second)
        module.variables.push_back(VariableInfo(module.variables[*variable]));
    }
  }
  if (copies.empty()) return;

  Rewriter rewriter(module);
  Graph& graph = rewriter.graph();
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    Tensors inputs = rewriter.inputs(node);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::optional<uint32_t> variable = distant_weight(node, i);
      if (!variable) continue;
      std::map<NodeId, Tensor> local;
      const auto make = [&](NodeId step, const Tensors& viewed) {
        Node copy = module.nodes[step];
        if (viewed.empty()) copy.op = Read{copies.at({*variable, node.chip()})};
        copy.directives.chip = node.chip();
        local[step] = copy_node(graph, copy, viewed);
      };
      inputs[i] = copy_missing(
          module, node.inputs[i], [&](NodeId step) { return local[step]; }, make);
    }
    rewriter[id] = copy_node(graph, node, inputs);
  }
  module = rewriter.finish();
}

}  // namespace ipusim::compiler
