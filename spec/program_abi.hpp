#pragma once

// The contract between compiled programs and the firmware that runs them; docs/tile.md is the manual.

#include <stdint.h>

#include "spec/isa/matrix.hpp"

namespace ipusim::abi {

/// Stacks lie at the top of tile memory: the supervisor's, then each worker's.
constexpr uint32_t stack_bytes = 384;

constexpr uint32_t image_magic = 0x31555049;  // "IPU1"

/// Starts each tile's data, at the firmware's `image` symbol. The addresses of the programs' commands follow.
struct ImageHeader {
  uint32_t magic;
  uint32_t programs;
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

/// `gather_rows` looks up int32 indices in a table of `table_rows`, of which this tile holds `rows` from `first_row`.
/// Negative indices count from the end. The result has a row for each index: a copy, or zeros if it is elsewhere.
/// An isa::VectorOperation follows that fills the whole result with zeros.
struct GatherRows {
  uint32_t share;
  uint32_t indices;
  uint32_t table;
  uint32_t table_rows;
  uint32_t first_row;
  uint32_t rows;
  uint32_t row_bytes;
  uint32_t label;
};

}  // namespace ipusim::abi
