#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Gives a backward pass the values of its forward pass: each is either kept, or worked out again where it is first
/// asked for.
class ForwardValues {
 public:
  /// The backward pass is written to `out`. If that is the gradient of a function, and so not the forward pass's own
  /// graph, `import` brings a kept value over.
  ForwardValues(const Module& forward, Graph& out, std::function<Tensor(NodeId)> import = {});

  /// From now on, of the nodes from `first` to `last` only those are kept that cross from one segment to the next.
  /// GradientOptions::recompute says where a segment ends.
  void recompute(NodeId first, NodeId last);

  Tensor operator()(NodeId wanted);

 private:
  [[nodiscard]] bool is_recomputed(NodeId id) const;

  const Module& forward_;
  Graph& out_;
  std::function<Tensor(NodeId)> import_;
  NodeId first_ = 0;
  /// By node, from `first_`.
  std::vector<bool> recomputed_;
  std::map<NodeId, Tensor> values_;
};

}  // namespace ipusim::compiler
