#pragma once

#include <vector>

#include "tools/replay/dice.hpp"

namespace ipusim::replay {

/// A program's words, from the start of tile memory. It takes at most this many bytes.
constexpr int64_t random_program_bytes = 48 << 10;

/// Makes an RV32IM program that begins at its first word, retires some hundreds of instructions, and exits. It has
/// every such instruction but `fence` and `ebreak`, with corner cases as operands, and with loops and far jumps.
std::vector<uint32_t> random_program(Dice& dice);

}  // namespace ipusim::replay
