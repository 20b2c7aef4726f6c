#pragma once

#include <algorithm>
#include <array>

#include "sim/blocks/sync.hpp"
#include "spec/checkpoint_format.hpp"
#include "spec/counters.hpp"

namespace ipusim::sim {

/// The time that each set of a chip's tiles has reached, and the critical path by which it got there.
class Timelines {
 public:
  void restart(Cycles now) { lines_.fill({now}); }

  /// The set's last tile to stop ended its exchange at `began`, and computed until `end`.
  void advance(uint32_t set, Cycles began, Cycles end) {
    Line& line = lines_[set];
    end = std::max(end, line.now);
    began = std::clamp(began, line.now, end);
    (line.used_host ? line.path.host : line.path.exchange) += began - line.now;
    line.path.compute += end - began;
    line.now = end;
    line.used_host = false;
  }

  /// These sets, as bits, go on together from `time`, by the path of the later one.
  void meet(uint64_t sets, Cycles time) {
    met_ = sets;
    RunCounters reached = path();
    reached.sync += time - leader().now;
    delay(time, reached);
  }

  /// Those that met last go on from `time`, which was reached by `path`.
  void delay(Cycles time, const RunCounters& path) {
    each_met([&](Line& line) { line = {time, path}; });
  }

  /// Whether their exchange counts as the host's time.
  void note_exchange(bool used_host) {
    each_met([&](Line& line) { line.used_host = used_host; });
  }

  /// At the end of the program. Returns the time.
  Cycles finish() {
    met_ = all_tile_sets;
    return leader().now;
  }

  [[nodiscard]] bool met(uint32_t set) const { return (met_ >> set & 1) != 0; }
  [[nodiscard]] Cycles now(uint32_t set) const { return lines_[set].now; }
  /// The cycles along the critical path of the sets that met last. The counts in it mean nothing.
  [[nodiscard]] const RunCounters& path() const { return leader().path; }

  void archive(Archive& archive) {
    for (Line& line : lines_) {
      archive(line.now, line.used_host);
      checkpoint::archive_counters(archive, line.path);
    }
    archive(met_);
  }

 private:
  struct Line {
    Cycles now;
    RunCounters path;
    bool used_host = false;
  };

  [[nodiscard]] const Line& leader() const {
    return met_ == all_tile_sets ? *std::ranges::max_element(lines_, {}, &Line::now) : lines_[met(0) ? 0 : 1];
  }

  template <typename Action>
  void each_met(Action action) {
    for (uint32_t set = 0; set < tile_sets; ++set) {
      if (met(set)) action(lines_[set]);
    }
  }

  std::array<Line, tile_sets> lines_{};
  uint64_t met_ = all_tile_sets;
};

}  // namespace ipusim::sim
