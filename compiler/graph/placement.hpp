#pragma once

/// @file
/// Scope guards that say where and in which order operations run, as in `const auto block = on_chip(graph, 1);`. Each
/// applies to the operations that are added while it lives.

#include <utility>

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// A scope guard that replaces a graph's directives, or one field of them, and restores them when it is destroyed.
class [[nodiscard]] Directed {
 public:
  Directed(Graph& graph, const Directives& directives)
      : graph_(graph), outer_(std::exchange(graph.directives(), directives)) {}
  template <typename Value>
  Directed(Graph& graph, Value Directives::*field, Value value) : Directed(graph, graph.directives()) {
    graph.directives().*field = value;
  }
  Directed(const Directed&) = delete;
  Directed& operator=(const Directed&) = delete;
  ~Directed() { graph_.directives() = outer_; }

 private:
  Graph& graph_;
  Directives outer_;
};

/// Operations and new variables go on this chip of the replica. Operands that are elsewhere are copied over the links.
Directed on_chip(Graph& graph, int64_t chip);
/// Host and remote transfers go through the I/O tiles that CompileOptions reserves, while the others compute.
Directed on_io_tiles(Graph& graph);
/// Host and remote transfers that do not depend on each other share a sync.
Directed merge_exchange(Graph& graph);
/// Makes operations run in the order in which they are added or, if `ordered` is false, lifts that constraint. An
/// unordered block within an ordered one keeps its place as a whole.
Directed in_sequence(Graph& graph, bool ordered = true);

/// The int32 results of operations stand for int64 if `type` is that, and otherwise wrap, whatever their operands are.
Directed with_integers(Graph& graph, DataType type);

/// Returns a copy of `x` on the given chip of the same replica.
Tensor copy_to_chip(Tensor x, int64_t chip);
/// Returns a copy of `x` on the I/O tiles or, outside `on_io_tiles`, on the compute tiles.
Tensor copy_between_tile_sets(Tensor x);

}  // namespace ipusim::compiler
