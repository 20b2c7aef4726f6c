// In grouped-query attention, several query heads multiply the same keys and values. A model says so by repeating those
// for each head. Here such groups of a matmul become more rows of one group, so each weight is held and loaded once.

#include <algorithm>

#include "compiler/graph/rewriter.hpp"
#include "compiler/ops/views.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// Where an element of a node lies, behind all the strided views that lead to it.
int64_t place_behind_views(const Module& module, NodeId id, int64_t element) {
  for (; module.nodes[id].as<Strided>() != nullptr; id = module.nodes[id].inputs[0]) {
    const auto& view = std::get<Strided>(module.nodes[id].op);
    element = view.offset + offset_of(unravel(element, module.nodes[id].type.shape), view.strides);
  }
  return element;
}

/// How many of a matmul's first groups start with the same weight. It is only a guess at how often they repeat.
int64_t leading_repeats(const Module& module, const Node& node) {
  if (node.as<Contraction>() == nullptr) return 1;
  const TensorType& weights = module.nodes[node.inputs[1]].type;
  if (weights.shape.size() != 4 || weights.shape[1] != 1) return 1;
  const int64_t groups = weights.shape[0];
  const auto start = [&](int64_t group) {
    return place_behind_views(module, node.inputs[1], group * (weights.elements() / groups));
  };
  int64_t repeats = 1;
  while (repeats < groups && start(repeats) == start(0)) ++repeats;
  return groups % repeats == 0 ? repeats : 1;
}

/// The product with each `repeats` groups as one. It is missing unless the strides prove that they have equal weights.
Tensor with_shared_weights(Node node, Tensor input, Tensor weights, int64_t repeats) {
  const int64_t groups = weights.shape()[0] / repeats;
  const Shape matrix = part_of(weights.shape(), 1);
  const Tensor apart = reshape(weights, joined({{groups, repeats}, matrix}));
  const auto* view = apart.node().as<Strided>();
  if (view == nullptr || view->strides[1] != 0) return {};
  const Shape result = node.type.shape;
  const int64_t rows = repeats * result[1] * result[2];
  node.type.shape = {groups, 1, rows, result[3]};
  return reshape(copy_node(input.graph(), node,
                           {reshape(input, {groups, 1, rows, input.shape()[3]}),
                            reshape(slice(apart, 1, 0, 1), joined({{groups}, matrix}))}),
                 result);
}

}  // namespace

void share_repeated_weights(Module& module) {
  if (std::ranges::all_of(module.nodes, [&](const Node& node) { return leading_repeats(module, node) == 1; })) return;
  Rewriter rewriter(module);
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (const int64_t repeats = leading_repeats(module, node); repeats > 1 && node.inputs.size() == 2) {
      rewriter.stand_for(node);
      rewriter[id] = with_shared_weights(node, rewriter[node.inputs[0]], rewriter[node.inputs[1]], repeats);
    }
    if (!rewriter[id]) rewriter.keep(id);
  }
  module = rewriter.finish();
}

}  // namespace ipusim::compiler
