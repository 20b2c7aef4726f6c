#pragma once

#include "compiler/lower/lower.hpp"
#include "compiler/lower/storage_buffers.hpp"
#include "compiler/plan/bindings.hpp"

namespace ipusim::compiler {

/// What the lowering of one operation works with.
struct Lowering {
  const Module& module;
  const Machine& machine;
  const LowerOptions& options;
  const std::deque<Storage>& storages;
  Bindings& bindings;
  ProgramBuilder& builder;
  StorageBuffers& buffers;

  /// The start of each cell of a task's result.
  [[nodiscard]] const std::vector<Place>& result(const Task& task) const { return buffers.places(task.result.value()); }
};

}  // namespace ipusim::compiler
