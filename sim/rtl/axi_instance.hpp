#pragma once

#include "sim/rtl/axi_design.hpp"
#include "sim/rtl/axi_transaction.hpp"
#include "sim/rtl/instance.hpp"

namespace ipusim::rtl {

/// A user's design behind AXI4 or AXI4-Lite: a tile's peripheral, or a chip's streaming memory. It keeps the design's
/// clock in step with the chip's time, and records what the design does.
class AxiInstance final : public Instance, public blocks::Peripheral {
 public:
  /// Throws InputError.
  AxiInstance(const Machine& machine, const RtlSetup::Attachment& setup, const Site& site, const BenchOptions& options);

  /// The design's clock first catches up with `cycle`, unless it has stopped by then.
  Cycles access(std::span<const blocks::Access> accesses, Cycles cycle) override;
  void reset() override { Instance::reset(); }
  void master(sim::TileMemory& memory) override { memory_ = &memory; }
  [[nodiscard]] bool is_awake() const override;
  bool catch_up(Cycles cycle, bool wakes) override;
  Cycles await_interrupt(Cycles cycle) override;

  /// Repeats a recorded transaction, and throws sim::Trap unless the design does the same again.
  void compare(AxiTransaction expected, Cycles cycle);
  void finish() override;

 private:
  void connect(DesignBench& bench) override;
  [[nodiscard]] bool is_logging() const { return recorder_ || expected_ != nullptr; }
  /// The design reads or writes its tile's memory. Returns false if that has no such bytes.
  bool serve(const blocks::Access& access);
  void clock();
  void idle_clock();
  void run_until(Cycles cycle, bool wakes);
  /// Returns the clocks that they take.
  int64_t run(std::span<const blocks::Access> accesses);
  /// The design has taken so many clocks from `cycle` on. Returns the cycles that cover them.
  Cycles occupy(Cycles cycle, int64_t clocks);
  void end_log();

  const RtlSetup::Attachment& setup_;
  std::optional<AxiDesign> design_;
  sim::TileMemory* memory_ = nullptr;

  /// The chip's time up to which the clock has run.
  Cycles free_;
  /// For how many more cycles it runs, unless something happens.
  int64_t running_on_ = 0;
  /// What has passed of the next clock, in units of which a cycle has `ratio().clocks`.
  int64_t phase_ = 0;

  std::optional<Recorder> recorder_;
  /// What has happened since the last line of the recording.
  AxiTransaction log_;
  Cycles log_cycle_;
  /// During `compare`, this is the recorded transaction.
  AxiTransaction* expected_ = nullptr;
};

}  // namespace ipusim::rtl
