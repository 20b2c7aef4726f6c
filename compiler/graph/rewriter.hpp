#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Adds a node like this one, with its label and directives, over other inputs. Scopes open and close as it says.
Tensor copy_node(Graph& graph, const Node& node, const Tensors& inputs);

/// The tensor that `existing` has for a node. Where it has none, `make` is called, first for the node's inputs, and
/// `existing` must have one from then on. Chains may be of any length.
Tensor copy_missing(const Module& module, NodeId id, const std::function<Tensor(NodeId)>& existing,
                    const std::function<void(NodeId, const Tensors& inputs)>& make);

/// Builds a module anew, for a pass that adds or moves nodes.
class Rewriter {
 public:
  explicit Rewriter(const Module& source) : source_(source), graph_(source), values_(source.nodes.size()) {}

  Graph& graph() { return graph_; }
  /// What has taken a node's place, if anything has yet.
  Tensor& operator[](NodeId id) { return values_[id]; }
  [[nodiscard]] Tensors inputs(const Node& node) const;

  /// What is added next gets this node's label and directives.
  void stand_for(const Node& node);
  void keep(NodeId id) { values_[id] = copy_node(graph_, source_.nodes[id], inputs(source_.nodes[id])); }
  Module finish() { return graph_.take(); }

 private:
  const Module& source_;
  Graph graph_;
  Tensors values_;
};

}  // namespace ipusim::compiler
