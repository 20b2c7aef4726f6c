#pragma once

/// @file
/// The placement, ordering and precision settings that each node of a graph carries.

#include <cstdint>

namespace ipusim::compiler {

/// The value of Directives::chip that leaves the choice of chip to the compiler.
constexpr int32_t any_chip = -1;

/// What the int32 result of an operation stands for. The device has no wider integers.
enum class Integers : uint8_t {
  as_operands,  ///< int64 if any operand does, or if it comes from a constant, stream or variable of int64.
  int32,        ///< Arithmetic wraps.
  int64,        ///< Arithmetic that leaves 32 bits stops the run. On constants it is done in 64 bits.
};

/// How and where an operation is to be done. Only `integers` and `half_partials` bear on its value.
struct Directives {
  /// The chip, counted within the replica. With `any_chip` the operation goes where its operands are. Constants are on
  /// every chip that needs them.
  int32_t chip = any_chip;
  /// A host or remote transfer goes through the I/O tiles, if there are any.
  bool io_tiles = false;
  /// Independent transfers that have the same number share a sync.
  uint32_t merge = 0;
  /// Operations that have this set run in the order of their creation. Those that share a nonzero `unordered_block`
  /// keep their place as a whole, in any order among themselves.
  bool in_sequence = false;
  uint32_t unordered_block = 0;
  /// It raises no floating-point trap, and may divide an integer by zero.
  bool quiet = false;
  /// It repeats an earlier operation to save memory, and so is not merged with that.
  bool recomputed = false;
  /// Its value is worked out here, and not within the formula that uses it.
  bool sealed = false;
  /// What an int32 result stands for. Once a node is in a graph, this is `int32` or `int64`.
  Integers integers = Integers::as_operands;
  /// Every matmul and convolution of float16 keeps its partial sums in float16, and what completes it, such as a bias,
  /// a batch norm or attention's softmax, has no more precision than that.
  bool half_partials = false;
};

}  // namespace ipusim::compiler
