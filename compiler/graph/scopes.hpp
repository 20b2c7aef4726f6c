#pragma once

#include <map>
#include <set>

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// What lies within each scope of a module whose calls are linked, with the functions that it invokes.
class Scopes {
 public:
  struct Scope {
    NodeId end = 0;
    /// Those that have work in it.
    ChipSet chips;
    /// How many nodes reach each resource, up to 2.
    std::map<Resource, int> uses;
    std::set<Resource> changed;
  };

  explicit Scopes(const Module& module);

  [[nodiscard]] const Scope& at(NodeId begin) const { return scopes_.at(begin); }
  [[nodiscard]] const Scope& invoked(const Invoke& invoke) const { return at(functions_.at(invoke.function)); }

 private:
  std::map<NodeId, Scope> scopes_;
  std::map<uint32_t, NodeId> functions_;
};

inline ChipSet chip_bit(int32_t chip) { return chip == any_chip ? ChipSet() : ChipSet().set(chip); }

/// Calls `visit` for the nodes behind `id` that `passes_through` does not hold for, each at least once.
void for_each_source(const Module& module, NodeId id, const std::function<bool(NodeId)>& passes_through,
                     const std::function<void(NodeId)>& visit);

}  // namespace ipusim::compiler
