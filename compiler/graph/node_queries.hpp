#pragma once

// Questions about nodes that the front ends and the passes share.

#include "compiler/graph/graph.hpp"
#include "compiler/graph/strides.hpp"

namespace ipusim::compiler {

/// The node that another shows, through any number of strided views.
inline NodeId viewed_by(const Module& module, NodeId id) {
  while (module.nodes[id].as<Strided>() != nullptr) id = module.nodes[id].inputs[0];
  return id;
}

inline Tensor viewed_by(Tensor x) { return {x.graph(), viewed_by(x.graph().module(), x.id())}; }

/// Those of a contraction, and 0 for any other node. Packed weights are shorter, so the channels are the input's.
inline double multiply_adds(const Module& module, const Node& node) {
  if (node.as<Contraction>() == nullptr) return 0;
  const Shape& weights = module.nodes[node.inputs[1]].type.shape;
  const int64_t terms =
      element_count(part_of(weights, 1, weights.size() - 2)) * module.nodes[node.inputs[0]].type.shape.back();
  return static_cast<double>(node.type.elements()) * static_cast<double>(terms);
}

}  // namespace ipusim::compiler
