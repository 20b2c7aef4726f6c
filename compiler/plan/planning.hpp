#pragma once

#include "compiler/plan/lifetimes.hpp"
#include "compiler/plan/storage_map.hpp"

namespace ipusim::compiler {

class ProductSearch;

/// What the planning of one operation works with: the module, and what has been decided for the nodes before it.
struct Planning {
  const Module& module;
  /// Its chip has the compute tiles only.
  const Machine& machine;
  const PlanOptions& options;
  const Bindings& bindings;
  StorageMap& storage;
  MemoryBudget& memory;
  Schedule& schedule;
  const Lifetimes& lifetimes;
  ProductSearch& products;
  /// The node that is being planned.
  NodeId node_id = 0;

  [[nodiscard]] View input(const Node& node, size_t index) const { return bindings.view_of(node.inputs[index]); }
  /// A layout of row-major stretches for a transfer, on the I/O tiles if the node is directed there and there are any.
  [[nodiscard]] Layout contiguous(const Node& node, const Shape& shape) const;

  /// If the view is a weight without a layout, spreads each of its boxes over the tiles that will need that box.
  void place_for_users(const Layout& work, const View& view, const std::vector<Need>& needs, const Shape& order) const;
  /// Adds an operand to a task. Data that is already where it is needed is used in place, and a weight that has no
  /// layout yet is given one that makes it so.
  void fetch(Task& task, const View& view, std::vector<Need> needs, Shape order) const;
  /// Adds an operand that is cut and ordered as the work is.
  void fetch(Task& task, const View& view) const { fetch(task, view, same_cells(task.work), task.work.order); }
  /// Makes a task that overwrites a storage with a view of as many elements. The caller schedules it.
  [[nodiscard]] Task copy(const View& view, StorageId target) const;
  /// Makes a task that brings a scalar to the word that a control step tests. The caller schedules it.
  [[nodiscard]] Task condition(const View& view) const;

  /// Whether an input of the node that is being planned is all of a result that nothing needs afterwards.
  [[nodiscard]] bool may_overwrite(const Node& node, size_t index) const;
  /// Lets a task write its result, which is laid out as its work is, over an operand if that is safe. The operand must
  /// be cut and ordered as the work is, and each of its boxes must be a copy or a whole cell that nothing needs
  /// afterwards.
  bool try_to_overwrite(Task& task, uint32_t operand) const;

  /// Gives a task its result, and schedules it as a compute step.
  void compute(Task& task, DataType type, Layout result) const;

  /// The needs of an operand that is cut as the work is.
  static std::vector<Need> same_cells(const Layout& work);
};

}  // namespace ipusim::compiler
