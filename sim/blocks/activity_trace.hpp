#pragma once

#include <vector>

#include "spec/trace.hpp"

namespace ipusim::sim {

/// Appends amounts to a trace, two to a record. It is called as `add(count, amount)`.
class ActivityRecords {
 public:
  ActivityRecords(std::vector<TraceRecord>& trace, TraceRecord::Kind kind, TileId tile)
      : trace_(trace), kind_(kind), tile_(static_cast<uint16_t>(tile.value)) {}

  void operator()(Count count, int64_t amount) {
    const auto code = static_cast<uint32_t>(count);
    if (has_room_) {
      trace_.back().end = Cycles{amount};
      trace_.back().address.value |= code << 8;
    } else {
      trace_.push_back({Cycles{amount}, {}, TileAddress{code}, tile_, kind_});
    }
    has_room_ = !has_room_;
  }

 private:
  std::vector<TraceRecord>& trace_;
  TraceRecord::Kind kind_;
  uint16_t tile_;
  /// The last record has only one amount so far.
  bool has_room_ = false;
};

}  // namespace ipusim::sim
