#pragma once

#include "sim/base/trap.hpp"
#include "sim/rtl/design_bench.hpp"

namespace ipusim::rtl {

/// Where an instance is.
struct Site {
  /// The block's key in the `rtl` section.
  std::string block;
  ChipId chip;
  /// None for a block that a chip has one of.
  std::optional<TileId> tile;
  /// The value of its faults.
  uint64_t number = 0;

  /// For files, as "amp-0-3".
  [[nodiscard]] std::string stem() const;
};

/// A design at one place in the device. It is made when first used, and again after a failure.
class Instance {
 public:
  Instance(const Machine& machine, const Plugin& plugin, Site site, BenchOptions options)
      : machine_(machine), plugin_(plugin), site_(std::move(site)), options_(std::move(options)) {}
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  virtual ~Instance() = default;

  /// Throws InputError if the design does not suit its transactor or the machine.
  void check();
  /// Completes its files.
  virtual void finish();
  /// As at power-on.
  void forget();
  /// The next transaction begins with a reset.
  void reset() { connected_ = false; }

  [[nodiscard]] const Site& site() const { return site_; }
  [[nodiscard]] const RtlCounts& counts() const { return counts_; }
  /// Of the last failure, in full.
  [[nodiscard]] const std::string& error() const { return error_; }
  Design& design() { return bench().design(); }

 protected:
  /// Makes whatever drives the pins, in place of any earlier one.
  virtual void connect(Bench& bench) = 0;

  /// Runs one transaction. A BenchFailure becomes a sim::Trap, whose text has what `describe` gives.
  template <typename Action, typename Describe>
  auto attempt(Cycles cycle, Describe describe, Action action) {
    try {
      ++counts_.transactions;
      bench().begin(cycle);
      if (!std::exchange(connected_, true)) connect(*bench_);
      return action();
    } catch (const BenchFailure& failure) {
      fail(cycle, describe(), failure.what());
    }
  }

  const Machine& machine_;
  const Plugin& plugin_;
  RtlCounts counts_;

 private:
  DesignBench& bench();
  [[noreturn]] void fail(Cycles cycle, const std::string& transaction, const char* why);

  Site site_;
  BenchOptions options_;
  std::optional<DesignBench> bench_;
  bool connected_ = false;
  std::string error_;
};

}  // namespace ipusim::rtl
