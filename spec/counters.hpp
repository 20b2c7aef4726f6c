#pragma once

#include "spec/units.hpp"

namespace ipusim {

/// Where a run's time went, along its critical path: the contents of the RUN registers.
struct RunCounters {
  Cycles compute;
  Cycles exchange;
  Cycles sync;
  Cycles host;
  int64_t instructions = 0;
  int64_t syncs = 0;
  int64_t exchange_bytes = 0;

  [[nodiscard]] constexpr Cycles total() const { return compute + exchange + sync + host; }
  constexpr RunCounters& operator+=(const RunCounters& more) {
    compute += more.compute;
    exchange += more.exchange;
    sync += more.sync;
    host += more.host;
    instructions += more.instructions;
    syncs += more.syncs;
    exchange_bytes += more.exchange_bytes;
    return *this;
  }
  friend constexpr bool operator==(const RunCounters&, const RunCounters&) = default;
};

}  // namespace ipusim
