#pragma once

// Bringing parts of tensors to the tiles that work on them. The messages are queued in the builder.

#include "compiler/lower/lower.hpp"
#include "compiler/lower/storage.hpp"

namespace ipusim::compiler {

/// What the lowering of an operation works with.
struct Lowering {
  const Module& module;
  ProgramBuilder& builder;
  StorageMap& storage;
  const LowerOptions& options;

  /// Its chip has the compute tiles only.
  [[nodiscard]] const Machine& machine() const { return builder.machine(); }
  [[nodiscard]] View input(const Node& node, size_t index) const { return storage.view_of(node.inputs[index]); }
  /// Row-major stretches for a transfer, on the I/O tiles if it is directed there and there are any.
  [[nodiscard]] Layout contiguous(const Node& node, const Shape& shape) const;
};

/// What each cell of a grid of work needs of one axis of an operand.
struct Need {
  struct Range {
    int64_t first;
    int64_t count;
  };

  /// The axis of the work whose part chooses the range, or -1 if there is just one.
  int64_t work_axis;
  std::vector<Range> ranges;

  static Need whole(int64_t extent) { return {-1, {{0, extent}}}; }
  /// The same part as the work has.
  static Need along(const Layout& work, size_t axis);
};

/// One for each axis of the work.
std::vector<Need> same_cells(const Layout& work);

/// Gets each cell of `work` its box of the view, dense in `order`, on the cell's tile. Cells that need the same box
/// share a multicast. Data that is already there is used in place, and weights are laid out so that it is.
std::vector<Place> fetch(const Lowering& lowering, const View& view, const Layout& work, const std::vector<Need>& needs,
                         const Shape& order);

/// The view in a given layout.
inline std::vector<Place> fetch(const Lowering& lowering, const View& view, const Layout& layout) {
  return fetch(lowering, view, layout, same_cells(layout), layout.order);
}

/// Overwrites whole buffers with a view of as many elements.
void copy_into(const Lowering& lowering, const View& view, const Storage& target);

/// Fills a buffer on each of several tiles with all of a view.
void broadcast_into(const Lowering& lowering, const View& view, std::vector<BufferId> targets);

}  // namespace ipusim::compiler
