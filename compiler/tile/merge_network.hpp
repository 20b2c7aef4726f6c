#pragma once

// The merges of a sort. They follow from the extents alone, and so neither they nor their cycles depend on the values.
// A row is cut into equal blocks, of which only the last may be shorter, and each block is on its own tile.

#include "compiler/tile/tile_program.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::compiler {

/// One `merge_runs` vertex: so many merges of a left and a right run, each of which keeps `kept` items after the first
/// `skipped`.
struct Merges {
  int64_t count;
  int64_t left_length;
  int64_t right_length;
  int64_t kept;
  int64_t skipped = 0;

  [[nodiscard]] int64_t cycles(const Machine& machine) const;
  [[nodiscard]] Vertex vertex(const Machine& machine, TileId tile, Place left, Place right, Place result) const;
};

/// Merges within a tile, from one buffer to another. The places are counted in items.
struct LocalMerges {
  Merges merges;
  int64_t left;
  int64_t right;
  int64_t result;
};

/// The levels of a merge sort, which take turns between two buffers. They take `length` items of each of `rows` rows,
/// stored [length][rows], and leave the first `k` of each row, or all if there are fewer, as [rows][k].
std::vector<std::vector<LocalMerges>> merge_levels(int64_t rows, int64_t length, int64_t k);

/// The tile of `block` gets a copy of the block `other`, merges the two, and keeps the first items if it is the earlier
/// block, and otherwise the last.
struct MergeSplit {
  uint32_t block;
  uint32_t other;
};

/// The rounds of Batcher's odd-even merge sort, without the work on which the first `wanted` blocks do not depend. For
/// one block that leaves a tournament.
std::vector<std::vector<MergeSplit>> merge_rounds(int64_t blocks, int64_t wanted);

/// A bound on the number of those rounds.
int64_t merge_round_count(int64_t blocks, int64_t wanted);

}  // namespace ipusim::compiler
