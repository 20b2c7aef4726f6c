#pragma once

/// @file
/// Support for compiler passes that build a new module from the nodes of an old one.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Adds a node like this one, with its label and directives, over other inputs. Scopes open and close as it says.
Tensor copy_node(Graph& graph, const Node& node, const Tensors& inputs);

/// Returns the copy of node `id`, as `existing` gives it. For a node that has no copy yet, `make` is called after its
/// inputs have been copied, and `existing` must give the copy from then on. Chains may be of any length.
Tensor copy_missing(const Module& module, NodeId id, const std::function<Tensor(NodeId)>& existing,
                    const std::function<void(NodeId, const Tensors& inputs)>& make);

/// Builds a module anew, for a pass that adds or moves nodes.
class Rewriter {
 public:
  explicit Rewriter(const Module& source) : source_(source), graph_(source), values_(source.nodes.size()) {}

  Graph& graph() { return graph_; }
  /// Returns the tensor that replaces a node of the source. It is empty until it is assigned.
  Tensor& operator[](NodeId id) { return values_[id]; }
  /// Returns the replacements of a source node's inputs.
  [[nodiscard]] Tensors inputs(const Node& node) const;

  /// What is added next gets this node's label and directives.
  void stand_for(const Node& node);
  /// Copies a node of the source unchanged, over the replacements of its inputs.
  void keep(NodeId id) { values_[id] = copy_node(graph_, source_.nodes[id], inputs(source_.nodes[id])); }
  /// Returns the new module. The rewriter cannot be used afterwards.
  Module finish() { return graph_.take(); }

 private:
  const Module& source_;
  Graph graph_;
  Tensors values_;
};

}  // namespace ipusim::compiler
