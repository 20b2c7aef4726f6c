#pragma once

#include "compiler/tile/tile_program.hpp"

namespace ipusim::compiler {

/// Bounds on the bytes of a tile's commands. Its vertices and descriptors can be counted before buffers have addresses
/// and messages an order, and the bounds differ by what the other commands may take.
struct CommandSize {
  int64_t least = 0;
  int64_t most = 0;
};

/// By tile.
std::vector<CommandSize> command_sizes(const TileProgram& program);

/// By tile: the words of its descriptors for one exchange.
std::vector<uint32_t> list_words(const TileProgram& program, const Exchange& exchange);

}  // namespace ipusim::compiler
