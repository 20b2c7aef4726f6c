#pragma once

#include "sim/chip/system_chip.hpp"

namespace ipusim::sim {

/// What a device tells the other ranks about one of its chips, after each step of it.
struct ChipReport {
  ChipProgress progress;
  RunCounters counters;
  /// The place that a fault of the whole chip would name.
  Fault place;
};

/// A chip that another rank's device simulates. It has no tiles, and only follows that device's reports.
class DistantChip final : public SystemChip {
 public:
  using SystemChip::SystemChip;

  void follow(const ChipReport& report) {
    progress_ = report.progress;
    counters_ = report.counters;
    place_ = report.place;
  }

  Chip* here() override { return nullptr; }
  void start(uint32_t /*tiles*/, TileAddress /*entry*/) override { follow({{ChipProgress::Phase::computing}}); }
  void begin_run(uint32_t /*host_word*/, Tracing /*tracing*/) override { counters_ = {}; }
  void delay_release(Cycles time, const RunCounters& path) override {
    progress_.now = time;
    counters_.compute = path.compute;
    counters_.exchange = path.exchange;
    counters_.sync = path.sync;
    counters_.host = path.host;
  }

  [[nodiscard]] RunCounters counters() const override { return counters_; }
  [[nodiscard]] Fault locate(Fault fault) const override {
    return {fault.cause, fault.value, fault.detail, id(), place_.tile, place_.context, place_.pc};
  }

 private:
  RunCounters counters_;
  Fault place_;
};

}  // namespace ipusim::sim
