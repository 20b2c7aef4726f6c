#pragma once

#include <memory>

#include "compiler/graph/graph.hpp"
#include "compiler/lower/program_builder.hpp"
#include "compiler/lower/walk.hpp"

namespace ipusim::compiler {

/// Where a tensor's elements are. A weight or variable has no layout until its first user gives it one.
struct Storage {
  TensorType type;
  /// Its shape may be any reshape of the tensor's.
  std::optional<Layout> layout;
  std::vector<Place> places;
  StepIndex ready = before_all_steps;
  /// Its index in `TileProgram::tensors`, if the host loads it.
  std::optional<size_t> tensor;
  /// A temporary that is read before it is assigned.
  bool loops_back = false;
  /// A table that a tied gather uses.
  bool tied = false;
};

/// Strided access to the flat elements of a node, or of something that lowering made on the way.
struct View {
  NodeId base;
  DataType type;
  int64_t offset;
  Shape shape;
  Shape strides;

  [[nodiscard]] bool repeats(size_t axis) const { return shape[axis] > 1 && strides[axis] == 0; }
};

/// How a view's axis lies in tile memory.
struct Grain {
  /// Smaller is further in. Only good for comparing the axes of one view.
  int64_t stride;
  /// Roughly how many neighbours along it share a tile.
  int64_t run;
};

/// The axes of a view, outermost in memory first.
Shape memory_order(std::span<const Grain> grains);

/// Keeps track of where every value is while a module is lowered, and sees through views.
class StorageMap {
 public:
  /// Part of a walk, traced to where its elements are.
  struct Source {
    /// Null for a literal, which stands for all of them.
    const Storage* storage;
    uint32_t literal;
    const CellWalk& walk;
  };

  StorageMap(const Module& module, ProgramBuilder& builder);

  [[nodiscard]] View view_of(NodeId id) const;
  /// The bits of the constant that all of a view's elements are, if it is one.
  [[nodiscard]] std::optional<HostTensor> literal_of(const View& view) const;

  /// The layout in terms of a view's own axes, if the view only renames the axes of something that has one on the
  /// compute tiles.
  [[nodiscard]] std::optional<Layout> layout_of(const View& view) const;
  [[nodiscard]] std::vector<Grain> grains_of(const View& view) const;
  /// Of the view's base, if that is not itself a view.
  [[nodiscard]] Storage* storage_of(const View& view) const { return storages_[view.base].get(); }

  /// Makes buffers for a result. The caller sets `ready`.
  Storage allocate(DataType type, Layout layout);
  void bind(NodeId id, Storage storage) { storages_[id] = std::make_shared<Storage>(std::move(storage)); }
  /// For an intermediate result that is no node.
  View adopt(Storage storage);

  Storage& variable(uint32_t index) { return *variables_[index]; }
  /// The node is the variable's own memory.
  void alias(NodeId id, uint32_t variable) { storages_[id] = variables_[variable]; }
  /// Makes a Constant node loadable. Throws InputError if it has an integer that the device cannot hold.
  void declare_constant(NodeId id);

  /// If the view only renames the axes of something without a layout, gives it this one, and returns true.
  /// Each cell goes to one of its `users` if their memory allows.
  bool place_like(const View& view, Layout layout, std::span<const std::vector<TileId>> users);
  /// Gives a plain layout to whatever is behind the view and has none.
  void place_all(const View& view);

  /// Calls `visit` for parts that together are the walk over `base`. Thread-safe once everything is placed.
  void trace(NodeId base, const Walk& walk, const std::function<void(const Source&)>& visit) const;

 private:
  void place(Storage& storage, Layout layout, std::span<const std::vector<TileId>> users);

  const Module& module_;
  ProgramBuilder& builder_;
  /// By node, then for adopted results. Null for views and literals.
  std::vector<std::shared_ptr<Storage>> storages_;
  std::vector<std::shared_ptr<Storage>> variables_;
  /// Views below which everything has a layout.
  std::vector<bool> settled_;
};

}  // namespace ipusim::compiler
