#pragma once

#include "sim/host_link/host_link.hpp"

namespace ipusim::sim {

/// The parts of a device that hold state, for what saves that state or damages it.
struct DeviceParts {
  Chips chips;
  LinkNetwork& links;
  Scheduler& scheduler;
  BoardController& board;
  HostLink& host_link;
};

}  // namespace ipusim::sim
