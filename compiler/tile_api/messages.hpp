#pragma once

// Turns the copies of one exchange into each chip's descriptors.

#include <map>

#include "compiler/tile/tile_program.hpp"
#include "compiler/tile_api/array.hpp"

namespace ipusim::tiles {

/// Bytes that lie together on one tile.
struct Piece {
  Location location;
  compiler::Place place;
  int64_t bytes;

  /// Its address is an offset into the buffer.
  [[nodiscard]] isa::Pattern pattern() const {
    return {static_cast<uint32_t>(place.offset), static_cast<uint32_t>(bytes)};
  }
};

/// A copy between two pieces of the same size.
struct Move {
  Piece from;
  Piece to;
};

/// The step of each chip that sends or receives, by the chip's number. Those with external transfers must share a sync.
/// Moves share a message or a descriptor where they can, as in a broadcast, a scatter or a gather.
std::map<uint32_t, compiler::Exchange> exchanges_for(std::vector<Move> moves, const Machine& machine);

}  // namespace ipusim::tiles
