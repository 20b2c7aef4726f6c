#pragma once

/// @file
/// An analysis, for compiler passes, of the chips and resources that each program, loop and branch uses.

#include <map>
#include <set>

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// What lies within each scope of a module whose calls are linked, with the functions that it invokes.
class Scopes {
 public:
  /// The summary of one scope, from its Begin node to the End node `end`.
  struct Scope {
    NodeId end = 0;
    /// The chips that have work in the scope.
    ChipSet chips;
    /// How many nodes reach each resource, up to 2.
    std::map<Resource, int> uses;
    std::set<Resource> changed;
  };

  explicit Scopes(const Module& module);

  /// Returns the scope that the Begin node `begin` opens.
  [[nodiscard]] const Scope& at(NodeId begin) const { return scopes_.at(begin); }
  /// Returns the scope of the function that an Invoke runs.
  [[nodiscard]] const Scope& invoked(const Invoke& invoke) const { return at(functions_.at(invoke.function)); }

 private:
  std::map<NodeId, Scope> scopes_;
  std::map<uint32_t, NodeId> functions_;
};

/// Returns the set that holds only this chip, or the empty set for `any_chip`.
inline ChipSet chip_bit(int32_t chip) { return chip == any_chip ? ChipSet() : ChipSet().set(chip); }

/// Walks from node `id` towards its inputs, through the nodes for which `passes_through` holds, and calls `visit` at
/// least once for each node at which the walk stops.
void for_each_source(const Module& module, NodeId id, const std::function<bool(NodeId)>& passes_through,
                     const std::function<void(NodeId)>& visit);

}  // namespace ipusim::compiler
