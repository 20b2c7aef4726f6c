#pragma once

// Estimates of an exchange, made before its messages exist. They count what the model counts: the cycles for which the
// busiest port sends or receives, and the bytes of tile memory that descriptors take.

#include "compiler/plan/grains.hpp"

namespace ipusim::compiler {

/// The load that some messages put on a busy tile.
struct Traffic {
  /// In cycles of its port.
  double receiving = 0;
  double sending = 0;
  /// The descriptors of both directions.
  double code_bytes = 0;

  Traffic operator+(const Traffic& other) const {
    return {receiving + other.receiving, sending + other.sending, code_bytes + other.code_bytes};
  }
};

/// The bytes of a descriptor with one loop, which is the usual kind.
constexpr double descriptor_bytes = 20;

/// How many tiles take part in a fetch, and how.
struct Audience {
  /// The number of different boxes that are fetched.
  int64_t boxes;
  /// The number of neighbouring tiles that receive each, which decides whether it is a broadcast.
  int64_t users = 1;
};

/// The traffic of fetching boxes of a view that has these grains, into buffers whose axes are stored in `order`.
Traffic fetch_traffic(const Machine& machine, const View& view, std::span<const Grain> grains, const Shape& box,
                      const Shape& order, Audience audience);

/// The traffic of boxes of `bytes` that each come as so many contiguous pieces, from tiles that send nothing else.
Traffic contiguous_traffic(const Machine& machine, int64_t bytes, int64_t pieces, int64_t users = 1);

/// The cycles of an exchange between the first `tiles` tiles, with its sync and latency, or 0 if it has no traffic.
double exchange_cycles(const Machine& machine, const Traffic& traffic, int64_t tiles);

}  // namespace ipusim::compiler
