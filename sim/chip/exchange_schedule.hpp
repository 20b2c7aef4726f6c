#pragma once

#include <span>
#include <vector>

#include "spec/activity.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::sim {

struct ExchangeList {
  TileId tile;
  /// Well-formed descriptors.
  std::span<const uint32_t> words;
  /// How long each holds its port. Without these, it is as `descriptor_cycles` says.
  std::span<const Cycles> durations;
};

/// When each tile is done with the on-chip part of an exchange.
struct ExchangeSchedule {
  /// From the sync's release, for each list in the order given.
  std::vector<Cycles> ends;
  /// Positions of the lists that also reach beyond the chip.
  std::vector<uint32_t> external;
  /// The bytes that the ports move in tile memory, and those on the fabric with their distances.
  Activity activity;
  /// How many receives take each send, list by list.
  std::vector<uint32_t> receivers;
};

/// Derives times from the lists' order. The fabric has no buffers: a message leaves once it is next for its sender
/// and for every receiver, and will find each receiver's port free when it gets there.
/// Throws Trap, with the tile set, for a receive that matches no send or for orders that contradict each other.
ExchangeSchedule schedule_exchange(const Machine& machine, std::span<const ExchangeList> lists);

}  // namespace ipusim::sim
