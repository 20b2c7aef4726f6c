#pragma once

// The messages that bring parts of tensors to the tiles that work on them. They are queued in the builder.

#include "compiler/lower/lowering.hpp"

namespace ipusim::compiler {

/// Brings one operand of a task to its cells, and returns where each cell finds its box.
std::vector<Place> fetch(const Lowering& lowering, const Task& task, size_t operand);

/// Overwrites a storage with a view of as many elements.
void copy_into(const Lowering& lowering, const View& view, StorageId target);

/// Fills a buffer on each of several tiles with a view of one element.
void broadcast_into(const Lowering& lowering, const View& view, std::vector<BufferId> targets);

}  // namespace ipusim::compiler
