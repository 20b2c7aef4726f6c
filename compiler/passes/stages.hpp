#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// A value of a loop's body and a node that uses it, directly or through views.
struct StageEdge {
  NodeId from;
  NodeId to;
};

/// A pipelined loop's body, divided into stages. A ChipCopy ends one: its users are in a later stage.
struct Stages {
  /// `own` says which nodes of the body take a stage. The others are outside it, or are repeated by each stage.
  /// Throws InputError if a pass needs what the pass before does in a later stage.
  Stages(const Module& module, NodeId begin, NodeId end, const std::function<bool(NodeId)>& own);

  /// Whether it is a ChipCopy outside any inner scope.
  [[nodiscard]] bool crosses(NodeId id) const { return crossing[id - first]; }
  [[nodiscard]] int32_t of(NodeId id) const { return stage[id - first]; }

  NodeId first;
  std::vector<int32_t> stage;
  std::vector<bool> crossing;
  std::vector<StageEdge> edges;
  int32_t count = 1;
};

}  // namespace ipusim::compiler
