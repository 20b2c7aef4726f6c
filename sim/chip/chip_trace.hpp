#pragma once

#include <vector>

#include "spec/trace.hpp"

namespace ipusim::sim {

/// The records of a chip's trace that the host has not read yet.
class ChipTrace {
 public:
  /// A run begins with an empty trace.
  void begin_run(bool is_on) {
    is_on_ = is_on;
    records_.clear();
  }
  [[nodiscard]] bool is_on() const { return is_on_; }
  /// The chip must then wait for the host to read it.
  [[nodiscard]] bool is_full() const { return records_.size() >= trace_capacity; }

  void record(TraceRecord::Kind kind, TileId tile, Cycles begin, Cycles end, TileAddress address = {}) {
    if (is_on_) records_.push_back({begin, end, address, static_cast<uint16_t>(tile.value), kind});
  }
  /// Moves a core's records here.
  void take(std::vector<TraceRecord>& records) {
    records_.insert(records_.end(), records.begin(), records.end());
    records.clear();
  }

  [[nodiscard]] std::vector<TraceRecord>& unread() { return records_; }

 private:
  bool is_on_ = false;
  std::vector<TraceRecord> records_;
};

}  // namespace ipusim::sim
