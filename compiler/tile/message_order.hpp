#pragma once

#include "compiler/tile/tile_program.hpp"

namespace ipusim::compiler {

struct MessageRef {
  uint32_t multicast;
  uint32_t message;
};

/// An order for all of an exchange's messages that keeps the ports busy. Every tile lists its sends and receives in
/// this one order, so the exchange completes at any latency.
std::vector<MessageRef> order_messages(const TileProgram& program, const Exchange& exchange, const Machine& machine);

}  // namespace ipusim::compiler
