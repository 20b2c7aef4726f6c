#include "compiler/graph/rewriter.hpp"

#include <utility>

#include "compiler/graph/placement.hpp"

namespace ipusim::compiler {

Tensor copy_node(Graph& graph, const Node& node, const Tensors& inputs) {
  const Directed alike(graph, node.directives);
  std::string outer = graph.label();
  SharedOrigin outer_origin = graph.origin();
  graph.name_like(node);
  Tensor copy;
  if (const auto* begin = node.as<Begin>()) {
    graph.open_scope(*begin, inputs);
  } else if (node.as<End>() != nullptr) {
    graph.close_scope();
  } else {
    copy = graph.add(node.op, inputs, node.type);
  }
  graph.name_nodes(std::move(outer), std::move(outer_origin));
  return copy;
}

Tensor copy_missing(const Module& module, NodeId id, const std::function<Tensor(NodeId)>& existing,
                    const std::function<void(NodeId, const Tensors&)>& make) {
  for (std::vector<NodeId> pending = {id}; !pending.empty();) {
    const NodeId next = pending.back();
    if (existing(next)) {
      pending.pop_back();
      continue;
    }
    Tensors inputs;
    for (const NodeId input : module.nodes[next].inputs) {
      if (!inputs.emplace_back(existing(input))) pending.push_back(input);
    }
    if (pending.back() == next) make(next, inputs);
  }
  return existing(id);
}

Tensors Rewriter::inputs(const Node& node) const {
  Tensors tensors;
  for (const NodeId input : node.inputs) tensors.push_back(values_[input]);
  return tensors;
}

void Rewriter::stand_for(const Node& node) {
  graph_.name_like(node);
  graph_.directives() = node.directives;
}

}  // namespace ipusim::compiler
