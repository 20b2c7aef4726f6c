#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// One node of the forward pass, as its rule sees it. A value that the rule does not ask for need not be kept.
struct Forward {
  const Module& module;
  NodeId id;
  std::function<Tensor(NodeId)> value;

  [[nodiscard]] const Node& node() const { return module.nodes[id]; }
  [[nodiscard]] const TensorType& input_type(size_t index) const { return module.nodes[node().inputs[index]].type; }
  [[nodiscard]] Tensor input(size_t index) const { return value(node().inputs[index]); }
  [[nodiscard]] Tensor output() const { return value(id); }
};

/// What the node adds to the gradient of one of its float inputs, given its own; or no tensor, if it adds nothing.
Tensor input_gradient(const Forward& forward, size_t input, Tensor gradient);

/// The same for two of the primitives.
Tensor view_gradient(const Strided& view, const Shape& base, Tensor gradient);
Tensor contraction_gradient(const Forward& forward, const Contraction& op, size_t input, Tensor gradient);

}  // namespace ipusim::compiler
