#pragma once

#include <utility>
#include <vector>

#include "sim/blocks/activity_trace.hpp"

namespace ipusim::sim {

/// The records of a chip's trace that the host has not read yet.
class ChipTrace {
 public:
  /// A run begins with an empty trace.
  void begin_run(Tracing tracing) {
    tracing_ = tracing;
    recorded_ = {};
    records_.clear();
  }
  [[nodiscard]] bool is_on() const { return tracing_ != Tracing::off; }
  /// The chip must then wait for the host to read it.
  [[nodiscard]] bool is_full() const { return records_.size() >= trace_capacity; }

  void record(TraceRecord::Kind kind, TileId tile, Cycles begin, Cycles end, TileAddress address = {}) {
    if (is_on()) records_.push_back({begin, end, address, static_cast<uint16_t>(tile.value), kind});
  }
  /// Records what the chip has done since the last call. `total` is that of the run so far.
  void record_activity(const Activity& total) {
    if (tracing_ != Tracing::activity) return;
    Activity since = total;
    since -= std::exchange(recorded_, total);
    since.for_each(ActivityRecords(records_, TraceRecord::Kind::chip_activity, {}));
  }
  /// Moves a core's records here.
  void take(std::vector<TraceRecord>& records) {
    records_.insert(records_.end(), records.begin(), records.end());
    records.clear();
  }

  [[nodiscard]] std::vector<TraceRecord>& unread() { return records_; }

 private:
  Tracing tracing_ = Tracing::off;
  Activity recorded_;
  std::vector<TraceRecord> records_;
};

}  // namespace ipusim::sim
