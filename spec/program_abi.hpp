#pragma once

// The contract between compiled programs and the firmware that runs them; docs/tile.md is the manual.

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
  /// Of each context.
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
};

constexpr uint32_t max_operand = (1U << 24) - 1;
constexpr uint32_t command_word(Command kind, uint32_t operand = 0) {
  return static_cast<uint32_t>(kind) | operand << 8;
}

/// The low byte of an abort's reason. The rest is the number of a label in the executable, or 0.
enum class AbortReason : uint32_t { bad_image = 1, bad_program, index_out_of_range };

// The states of the vertices. Worker i takes the slice of `share` rows or columns from i * share.

/// `vector_chain` does the `count` isa::VectorOperations that follow.
struct VectorChain {
  uint32_t share;
  uint32_t count;
};

/// `matrix_nest` repeats an operation under the `depth` MatrixLoops that follow, outermost first.
struct MatrixNest {
  uint32_t share;
  uint32_t depth;
  isa::MatrixOperation operation;
};

/// Steps are in bytes. A loop that leaves `c` in place accumulates.
struct MatrixLoop {
  uint32_t count;
  uint32_t a_step;
  uint32_t b_step;
  uint32_t c_step;
};

/// Which rows of a table a tile holds, and int32 indices into all of it. `wrap` is added to negative ones.
struct RowIndices {
  uint32_t indices;
  uint32_t table_rows;
  uint32_t wrap;
  uint32_t first_row;
  uint32_t rows;
  uint32_t label;
};

/// `gather_rows` gives a row for each index: a copy, or zeros if it is on another tile. An isa::VectorOperation
/// follows that fills the whole result with zeros.
struct GatherRows {
  uint32_t share;
  RowIndices lookup;
  uint32_t table;
  /// In the table: bytes from row to row, and elements from column to column.
  uint32_t row_step;
  uint32_t column_step;
};

/// `scatter_rows` shares out the table's rows. Two isa::VectorOperations follow. One copies them to the result. The
/// other folds an update (source 0) into a row of the result (source 1), and is done for each index in turn.
struct ScatterRows {
  uint32_t share;
  RowIndices lookup;
  uint32_t updates;
  uint32_t row_bytes;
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
