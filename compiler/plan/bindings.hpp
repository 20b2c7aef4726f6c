#pragma once

#include <functional>

#include "compiler/plan/plan.hpp"
#include "compiler/plan/walk.hpp"

namespace ipusim::compiler {

/// Knows which storage holds each node's value at one point of a module, and sees through views to those storages.
/// The planner and the lowering each go through the nodes in order with one of these.
class Bindings {
 public:
  /// A part of a walk, traced to where its elements are.
  struct Source {
    /// Without a storage, the part is a literal, and `literal` is a word full of copies of it. A node that has not been
    /// bound yet, which the planner meets when it looks ahead, reads as the literal 0.
    std::optional<StorageId> storage;
    uint32_t literal;
    /// It reads the storage as a flat, row-major tensor.
    const Walk& walk;
  };

  explicit Bindings(const Module& module);

  /// Moves past a node.
  void bind(NodeId id, const NodePlan& plan);

  [[nodiscard]] const Node& node(NodeId id) const { return module_.nodes[id]; }
  [[nodiscard]] View view_of(NodeId id) const;
  /// The constant that all of a view's elements are, if its base is a literal.
  [[nodiscard]] std::optional<HostTensor> literal_of(const View& view) const;

  /// Calls `visit` for the storages behind a view. It may leave out those that an earlier call has visited.
  void visit_storages(const View& view, const std::function<void(StorageId)>& visit);

  /// Calls `visit` for parts that together are a walk over the view's base. Several threads may call it at once.
  void trace(const View& view, const Walk& walk, const std::function<void(const Source&)>& visit) const;

 private:
  const Module& module_;
  std::vector<std::optional<StorageId>> storages_;
  /// For each node, whether `visit_storages` has been through it. This keeps long chains of views linear in time.
  std::vector<bool> visited_;
  /// For each Concat node, a grid in which each input is one cell.
  std::map<NodeId, std::vector<Cuts>> concat_grids_;
};

/// The value of a Constant node in the device's types. Throws InputError for an integer that the device cannot hold.
HostTensor device_value(const Node& constant);

}  // namespace ipusim::compiler
