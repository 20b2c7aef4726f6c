#pragma once

// How the elements of any view lie on the tiles. It is found by tracing lines through the view, so it needs no rule for
// reshapes, transposes, slices or padding.

#include "compiler/plan/bindings.hpp"

namespace ipusim::compiler {

/// How one axis of a view lies in tile memory.
struct Grain {
  /// An axis with a smaller stride lies further in. It is only good for comparing the axes of one view.
  int64_t stride;
  /// About how many neighbours along the axis share a cell.
  int64_t run;
  /// The distance between those neighbours in the cell's memory, in elements, or 0 if a cell has only one.
  int64_t step = 0;
  /// The positions at which the axis passes from one cell to the next. It is empty if cells take turns along the axis,
  /// or if the axis is too long to trace.
  Cuts cuts;
};

std::vector<Grain> find_grains(const Bindings& bindings, const std::deque<Storage>& storages, const View& view);

/// The axes of a view, outermost in memory first.
Shape memory_order(std::span<const Grain> grains);

/// Where a walk over a view finds its elements, if they are one contiguous run of one cell, in the walk's own order.
std::optional<StoredRun> find_run(const Bindings& bindings, const std::deque<Storage>& storages, const View& view,
                                  const Walk& walk);

/// The same for a walk over a storage, taken as flat and row-major.
std::optional<StoredRun> find_run(StorageId id, const Layout& layout, const Walk& walk);

}  // namespace ipusim::compiler
