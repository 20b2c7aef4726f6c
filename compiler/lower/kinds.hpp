#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

template <typename... Ops>
bool is_one_of(const Node& node) {
  return (... || (node.as<Ops>() != nullptr));
}

/// The kind of operation under which profiles group a node's steps; docs/profiles.md lists them.
inline std::string_view kind_of(const Module& module, const Node& node) {
  if (is_one_of<Contraction>(node)) {
    const Shape& weights = module.nodes[node.inputs[1]].type.shape;
    return weights.size() == 4 && weights[1] == 1 ? "matmul" : "convolution";
  }
  if (is_one_of<Elementwise>(node)) return "element-wise";
  if (is_one_of<Reduce>(node)) return "reduction";
  if (is_one_of<Gather>(node)) return "gather";
  if (is_one_of<Scatter>(node)) return "scatter";
  if (is_one_of<Sort>(node)) return "sort";
  if (is_one_of<RandomBits, SeedTiles>(node)) return "random numbers";
  if (is_one_of<Codelet>(node)) return "codelet";
  if (is_one_of<Collective>(node)) return "collective";
  if (is_one_of<LinkTransfer>(node)) return "copy between chips";
  if (is_one_of<HostLoad, HostStore>(node)) return "host transfer";
  if (is_one_of<RemoteLoad, RemoteStore>(node)) return "remote transfer";
  return node.is_control() ? "control" : "copy";
}

}  // namespace ipusim::compiler
