#pragma once

/// @file
/// The cycle counts and other totals that a run returns.

#include "spec/activity.hpp"
#include "spec/units.hpp"

namespace ipusim {

/// Where a run's time went, along its critical path, and the work that it did: the RUN and ACTIVITY registers.
struct RunCounters {
  Cycles compute;
  Cycles exchange;
  Cycles sync;
  Cycles host;
  int64_t instructions = 0;
  int64_t syncs = 0;
  int64_t exchange_bytes = 0;
  /// The most energy that one chip took. In a sum of runs, this is an upper bound.
  int64_t chip_picojoules = 0;
  Activity activity{};

  [[nodiscard]] constexpr Cycles total() const { return compute + exchange + sync + host; }
  constexpr RunCounters& operator+=(const RunCounters& more) {
    compute += more.compute;
    exchange += more.exchange;
    sync += more.sync;
    host += more.host;
    instructions += more.instructions;
    syncs += more.syncs;
    exchange_bytes += more.exchange_bytes;
    chip_picojoules += more.chip_picojoules;
    activity += more.activity;
    return *this;
  }
  friend constexpr bool operator==(const RunCounters&, const RunCounters&) = default;
};

}  // namespace ipusim
