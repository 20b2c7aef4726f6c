#pragma once

// A plan says where every tensor of a chip's module lies, how each operation is cut between the tiles, and which
// exchanges are joined. It is plain data, with no buffers, vertices or messages: compiler/lower writes those from it.

#include <deque>
#include <variant>

#include "compiler/graph/graph.hpp"
#include "compiler/plan/layout.hpp"
#include "compiler/plan/product_form.hpp"
#include "compiler/plan/vector_forms.hpp"
#include "compiler/plan/view.hpp"

namespace ipusim::compiler {

/// Tile memory that holds one tensor: a weight, a variable, or the whole or partial result of an operation.
struct Storage {
  TensorType type;
  /// Its shape may be any reshape of the tensor's. A weight or variable that nothing uses has no layout.
  std::optional<Layout> layout;
  /// The host loads it, so it occupies its memory for the whole run.
  bool loaded = false;
  /// It is a temporary variable that may be read before it is assigned, so it must last from one iteration to the next.
  bool loops_back = false;
};

/// What each cell of a grid of work needs of one axis of an operand.
struct Need {
  struct Range {
    int64_t first;
    int64_t count;
  };

  /// The axis of the work whose part chooses the range, or -1 if there is just one range.
  int64_t work_axis;
  std::vector<Range> ranges;

  static Need whole(int64_t extent) { return {-1, {{0, extent}}}; }
  /// Each cell needs the same part of the operand's axis as it has of the work's.
  static Need along(const Layout& work, size_t axis);
};

/// The start of a contiguous run of elements within one cell of a storage.
struct StoredRun {
  StorageId storage;
  uint32_t cell;
  /// In elements from the start of the cell.
  uint32_t offset;

  bool operator==(const StoredRun&) const = default;
};

/// How each cell of a task gets its box of an operand. Cells that need the same box share a multicast.
struct Fetch {
  View view;
  /// One for each axis of the view. A box is a choice of one range from each, and boxes are numbered row-major.
  std::vector<Need> needs;
  /// A box is dense, with its axes in this order, outermost first.
  Shape order;
  /// For each box, where it already lies in just that form, if it does. Cells on that tile read it there, uncopied.
  std::vector<std::optional<StoredRun>> in_place;
};

/// The form of a task that only moves a view: into its result, or into the word that a control step tests.
struct CopyForm {
  View source;
};

/// Which step holds a task's transfers to or from the host, streaming memory or another chip.
enum class TransferStep : uint8_t {
  own,
  with_previous,  ///< They are added to the step before, which holds other transfers.
  with_next,      ///< They wait for the next transfer that has a step of its own, and so do the task's operands.
};

/// One round of an operation: an exchange brings the operands to the cells of `work`, and then the tiles act on them.
struct Task {
  Layout work;
  std::vector<Fetch> operands;
  std::optional<StorageId> result;
  /// What the primitive's lowering needs to know besides the cut.
  std::variant<std::monostate, MapForm, FoldForm, CopyForm, ProductForm> form;
  /// The operands travel in the latest on-chip exchange, which saves a sync but occupies their buffers for longer.
  bool joins_exchange = false;
  TransferStep transfer_step = TransferStep::own;
  /// The result has no buffers of its own. Each cell writes over its box of this operand.
  std::optional<uint32_t> overwrites;
};

struct NodePlan {
  /// They run in order. The last ones may fold the partial results of those before. A node that takes no step has none.
  std::vector<Task> tasks;
  /// Where later nodes find the node's value. Views and literals have no storage.
  std::optional<StorageId> storage;
  /// If set, the first operand of the first task is kept as this storage, and later nodes find the node's first input
  /// there.
  std::optional<StorageId> input_copy;

  /// For a node whose value is the result of its last task.
  static NodePlan of(std::vector<Task> tasks);
  static NodePlan of(Task task);
};

struct Plan {
  /// The tiles from this number on are I/O tiles.
  uint32_t compute_tiles = 0;
  /// The module's variables come first, so a variable's index is also its StorageId.
  std::deque<Storage> storages;
  /// One for each node of the module. If a single buffer is larger than a tile, the list ends at the node that needs
  /// it: the rest could not help, and `emit` reports that buffer.
  std::vector<NodePlan> nodes;
};

struct PlanOptions {
  /// Each level above 0 spends more cycles to need less tile memory.
  int thrift = 0;
  /// How many of the chip's last tiles only move data.
  uint32_t io_tiles = 0;
  /// Told how many of the module's nodes are done.
  std::function<void(size_t done, size_t all)> progress;
  /// What the plan may not use of any tile, such as the firmware and the stacks.
  int64_t reserved_bytes = 0;
};

/// Plans one chip's module, on which all the passes have run. The same arguments always give the same plan. Throws
/// OutOfMemory if an operand is in more pieces than a tile could hold descriptors for.
Plan make_plan(const Module& module, const Machine& machine, const PlanOptions& options = {});

/// One line for each storage, and then one for each task.
std::string to_string(const Plan& plan, const Module& module);

}  // namespace ipusim::compiler
