#pragma once

/// @file
/// The transactions between a chip's tiles and its sync controller. docs/platforms.md is the manual.
///
/// A program's start writes `active_tiles`. Each sync then writes all its arrivals at once, and reads the release and
/// the released tiles. Every number is little-endian, and no record has padding or needs alignment.

#include <boost/endian/arithmetic.hpp>

#include <cstdint>

namespace ipusim::sync_port {

using Word = boost::endian::little_uint32_t;
using DoubleWord = boost::endian::little_uint64_t;

/// Writing a Word, the number of active tiles, makes the controller forget all earlier syncs.
constexpr uint64_t active_tiles = 0x0;
/// A Release is read here.
constexpr uint64_t release = 0x10;
/// The Arrivals of one sync are written here, in ascending order of tile.
constexpr uint64_t arrivals = 0x10'0000;
/// The released tiles are read here, as one Word each, in ascending order.
constexpr uint64_t released_tiles = 0x20'0000;

/// An Arrival of this tile is ignored. It is all that is written for a sync that every tile sits out.
constexpr uint32_t no_tile = 0xffff'ffff;

/// One tile's arrival at a sync, and the cycle at which it arrives.
struct Arrival {
  DoubleWord cycle;
  Word tile;
  /// It is 0 to take part in this sync, or n to sit out this one and the next n - 1.
  Word syncs_to_skip;
  /// It is 0 for a compute tile, and 1 for an I/O tile.
  Word set;
};
static_assert(sizeof(Arrival) == 20);

/// The controller's answer to the arrivals of one sync: when the tiles go on, and how many of them.
struct Release {
  DoubleWord cycle;
  /// The sets of tiles that the sync waited for, as bits.
  Word sets;
  /// How many tiles go on.
  Word tiles;
};
static_assert(sizeof(Release) == 16);

}  // namespace ipusim::sync_port
