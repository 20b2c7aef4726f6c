#pragma once

// Ways to lay one tile's buffers out in memory, so that no two that are live together overlap.

#include <span>

#include "compiler/tile/lives.hpp"

namespace ipusim::compiler {

struct PackedBuffer {
  Life life;
  int64_t bytes = 0;
  /// The distance from the start of the memory for buffers to this one's far end.
  int64_t depth = 0;
};

/// The moment at which the most bytes are live. No packing needs less memory.
struct Peak {
  int64_t bytes = 0;
  /// It is outside all functions.
  uint32_t step = 0;
  /// For each function that runs at that step, the step within it at which it needs the most.
  std::map<uint32_t, uint32_t> function_steps;

  [[nodiscard]] bool includes(const Life& life) const;
};

Peak find_peak(std::span<const PackedBuffer> buffers, const Calls& calls);

/// Gives each buffer the first gap that is free when its life starts. A function's own buffers are one block, from its
/// first call to its last. This takes little time, but the gaps that it leaves may add much to the peak. Returns
/// the greatest depth.
int64_t pack_in_order(std::span<PackedBuffer> buffers, const Calls& calls);

/// Places the largest buffers first, and tries a few other orders while the depth is over `room`. It takes several
/// times as long, and comes within a few percent of the peak. Returns the greatest depth.
int64_t pack_by_size(std::span<PackedBuffer> buffers, const Calls& calls, int64_t room);

}  // namespace ipusim::compiler
