#pragma once

// The throughput and latency of a run that streams batches, from the times at which the device moved each item.

#include <vector>

#include "spec/host_memory.hpp"

namespace ipusim {

/// The items of one stream of one replica, in order. Each batch has one.
using StreamTimes = std::vector<StreamItemTimes>;

struct BatchRates {
  /// The cycles from one batch's last output to the next one's.
  double period = 0;
  /// The cycles from when a batch's input starts to cross the host link until its output has crossed. The time for
  /// which a prefetched input lies waiting is left out, since that depends only on the depth of the buffer.
  double latency = 0;
  /// If false, the run had too few batches to fill its pipelines, and `period` may be too short or too long.
  bool steady = false;
};

/// Leaves out the time in which pipelines fill and drain. Throws InputError if there are no outputs, or if the streams
/// have different numbers of items.
BatchRates batch_rates(const std::vector<StreamTimes>& inputs, const std::vector<StreamTimes>& outputs);

}  // namespace ipusim
