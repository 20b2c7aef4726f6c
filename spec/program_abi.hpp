#pragma once

/// @file
/// The contract between compiled programs and the firmware that runs them; docs/tile.md is the manual.

#include <stdint.h>

#include "spec/isa/matrix.hpp"

namespace ipusim::abi {

/// Stacks lie at the top of tile memory: the supervisor's, then each worker's. This is what the library's
/// vertices need.
constexpr uint32_t stack_bytes = 384;

constexpr uint32_t image_magic = 0x31555049;  // "IPU1"

/// Starts each tile's data, at the firmware's `image` symbol. The addresses of the programs' commands follow.
struct ImageHeader {
  uint32_t magic;
  uint32_t programs;
  /// The stack size of the supervisor and of each worker.
  uint32_t stack_bytes;
  uint32_t io_tile;
};

/// A program is a list of commands for the supervisor. A command's first word is `kind | operand << 8`.
/// Targets are in words, counted from the command itself.
enum class Command : uint32_t {
  run,              ///< operand: words in the command. Then a vertex's entry, its worker count, and its state.
  exchange,         ///< operand: words in the command. Then descriptors.
  skip,             ///< operand: syncs to sit out.
  system_exchange,  ///< As exchange, with the chips of a sync group, whose two words come before the descriptors.
  set,              ///< Then an address, and the word to store there.
  count_down,       ///< Then an address and a target. Jumps unless the int32 there is positive; else decrements it.
  jump_unless,      ///< Then an address and a target. Jumps if the byte there is zero.
  jump,             ///< Then a target.
  end,
  jump_outside,  ///< Then an address, a target, a least value and a count. Jumps unless the word there is among those.
  float_traps,   ///< Then the value for that register.
  rebase,        ///< operand: a count. Then a target with so many RebasedWords, and the distance to add to each.
  supervise,     ///< As run, but the supervisor calls the entry with the state, and that function starts the workers.
};

/// A word of a function's commands that holds the address of a weight. Before each call, `rebase` stores `value` plus
/// a distance at `address`, which points the function to that call's weight.
struct RebasedWord {
  uint32_t address;
  uint32_t value;
};

constexpr uint32_t max_operand = (1U << 24) - 1;
/// Returns the first word of a command.
constexpr uint32_t command_word(Command kind, uint32_t operand = 0) {
  return static_cast<uint32_t>(kind) | operand << 8;
}

/// The low byte of an abort's reason. The rest is the number of a label in the executable, or 0.
/// With `misfit_operands`, the value is the address after a codelet's call of a unit.
enum class AbortReason : uint32_t { bad_image = 1, bad_program, index_out_of_range, misfit_operands = 0xff };

// The states of the vertices. Worker i takes the slice of `share` rows or columns from i * share.

/// The state of the vertex `vector_chain`, which does the `count` isa::VectorOperations that follow.
struct VectorChain {
  uint32_t share;
  uint32_t count;
};

/// What the workers do in one iteration of `vector_loops`: their slices of the first `extent` rows or columns.
struct VectorPiece {
  uint32_t share;
  uint32_t extent;
  uint32_t workers;
  /// The distance in bytes from this struct to the operations, and the bytes of them all.
  uint32_t operations;
  uint32_t operation_bytes;
};

/// `vector_loops` runs on the supervisor, and has the workers repeat a chain of isa::VectorOperations under nested
/// loops. Between iterations it moves `moving` of the operations' addresses, and it leaves them as it found them.
/// After this struct come the operations, then the distance in bytes from this struct to each moving address, and then
/// the VectorLoops, innermost first.
struct VectorLoops {
  /// Only the first iteration gives the workers the start of the state, which is how a profile counts runs.
  VectorPiece first_piece;
  VectorPiece piece;
  /// It takes the place of `piece` in the last iteration of the innermost loop.
  VectorPiece last_piece;
  uint32_t moving;
};

/// One loop of a VectorLoops. Each is followed by what is added to each moving address when this loop goes on and those
/// inside it start again. The list ends with one whose count is 0, and whose additions undo all the others.
struct VectorLoop {
  uint32_t count;
  /// The iterations that remain. It starts and ends as `count`.
  uint32_t left;
};

/// `matrix_nest` repeats an operation under the `depth` MatrixLoops that follow, outermost first. If the operation has
/// an isa::MatrixExtension, that comes before the loops. An operation with isa::WeightScales can have no loops.
struct MatrixNest {
  uint32_t share;
  uint32_t depth;
  isa::MatrixOperation operation;
};

/// One loop of a MatrixNest. Steps are in bytes. A loop that leaves `c` in place accumulates.
struct MatrixLoop {
  uint32_t count;
  uint32_t a_step;
  uint32_t b_step;
  uint32_t c_step;
};

/// `indexed_rows` does the isa::VectorOperation that follows once for each index that names a row on this tile, in the
/// order of the indices. It scatters, with `to` in the table.
///
/// `gather_rows` has the same state, with `from` in the table, and takes the same cycles for any indices. It does the
/// operation for every index. Source 1 is an immediate, which it sets to all ones if the row is on this tile, and
/// otherwise to zero.
struct IndexedRows {
  /// The groups each have their own indices and their own part of the table. The rows are those on this tile, and the
  /// slices are those of the operation.
  enum Range : uint32_t { groups, lookups, rows, slices, range_count };
  /// With one group, the workers can first share out the lookups to `find` those that name a row on this tile. For
  /// each one found, and for its own first, a worker writes the address of the next such index to that lookup's word at
  /// `links`, and does nothing else. A second vertex can then `follow` the links, and pass over the other lookups.
  enum class Linking : uint32_t { none, find, follow };
  /// An address, and the bytes that each group, each lookup and each row add to it.
  struct Operand {
    uint32_t address;
    uint32_t group_step;
    uint32_t lookup_step;
    uint32_t row_step;
  };

  uint32_t share;
  /// The range of which each worker takes a share.
  Range shared;
  uint32_t extents[range_count];
  /// The address of the int32 indices, [groups][lookups].
  uint32_t indices;
  Linking linking;
  uint32_t links;
  /// The rows of the whole table. An index beyond them has `wrap` added, and stops the run if it is still beyond them.
  uint32_t table_rows;
  uint32_t wrap;
  uint32_t label;
  /// The first row that is on this tile.
  uint32_t first_row;
  /// The operation's result, which in a scatter is also its source 1.
  Operand to;
  /// The operation's source 0.
  Operand from;
};

/// An element while it is sorted. Items are ordered by key and then by tag, so no two of a row are equal.
struct SortItem {
  uint32_t key;
  /// Twice the element's position in its row, plus the sign bit of a float. Both zeros have the same key.
  uint32_t tag;
};

/// `sort_keys` completes `count` SortItems, [positions][rows], whose keys hold the bits of an int32 or a float32.
struct SortKeys {
  uint32_t share;
  uint32_t count;
  uint32_t items;
  uint32_t rows;
  uint32_t first_position;
  /// All ones for floats, whose sign and magnitude become two's complement. It is zero for integers.
  uint32_t floats;
  /// The bits to invert after that, so that the wanted order is that of unsigned keys.
  uint32_t inverted;
};

/// `merge_runs` merges pairs of sorted runs of SortItems, and keeps `kept` items of each merge, after the first
/// `skipped`. The runs on each side are adjacent, and so are the results. The workers share out the `count` items of
/// all the results. Its cycles do not depend on the items.
struct MergeRuns {
  uint32_t share;
  uint32_t count;
  uint32_t skipped;
  uint32_t kept;
  uint32_t left;
  uint32_t left_length;
  uint32_t right;
  uint32_t right_length;
  uint32_t result;
};

/// `random_bits` seeds the generator from the word at `seed` and the worker's number, then does its slice of the
/// `count` isa::VectorOperations that follow.
struct RandomBits {
  VectorChain chain;
  uint32_t seed;
};

/// What `printf` writes to a tile's console, for the host to format: a zero byte, the format with its zero, then a
/// PrintTag for each argument and its value. A text ends with a zero; the others are 8 bytes, a real in the low 4.
enum class PrintTag : char { integer = 'i', natural = 'u', real = 'f', text = 's' };

}  // namespace ipusim::abi
