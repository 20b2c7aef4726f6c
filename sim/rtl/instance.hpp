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
  /// The design that a plug-in's path or a bridge's socket names here. One of them must not be empty. Throws
  /// InputError.
  [[nodiscard]] DesignSource source(const std::string& plugin, const std::string& bridge) const;
};

/// A design at one place in the device. It is made when first used, and again after a failure.
class Instance {
 public:
  Instance(const Machine& machine, DesignSource source, Site site, BenchOptions options)
      : machine_(machine), source_(std::move(source)), site_(std::move(site)), options_(std::move(options)) {}
  Instance(const Instance&) = delete;
  Instance& operator=(const Instance&) = delete;
  virtual ~Instance() = default;

  /// Throws InputError if the design does not suit its transactor or the machine. A design in another simulator is
  /// not looked at until it is used.
  void check();
  /// Completes its files.
  virtual void finish();
  /// As at power-on.
  void forget();
  /// The next transaction begins with a reset.
  void reset() { connected_ = false; }

  [[nodiscard]] const Site& site() const { return site_; }
  [[nodiscard]] const DesignSource& source() const { return source_; }
  [[nodiscard]] const RtlCounts& counts() const { return counts_; }
  /// Of the last failure, in full.
  [[nodiscard]] const std::string& error() const { return error_; }
  Design& design() { return bench().design(); }

 protected:
  /// Makes whatever drives the pins, in place of any earlier one.
  virtual void connect(DesignBench& bench) = 0;

  /// Does something with the design, after making and resetting it if need be. A BenchFailure becomes a sim::Trap,
  /// whose text has what `describe` gives.
  template <typename Action, typename Describe>
  auto with_design(Cycles cycle, Describe describe, Action action) {
    try {
      bench().begin(cycle);
      if (!std::exchange(connected_, true)) connect(bench());
      return action();
    } catch (const BenchFailure& failure) {
      fail(cycle, describe(), failure);
    }
  }
  /// The same, for what counts as a transaction.
  template <typename Action, typename Describe>
  auto attempt(Cycles cycle, Describe describe, Action action) {
    ++counts_.transactions;
    return with_design(cycle, describe, action);
  }

  /// Call it once whatever drives the pins has asked for all that it will use.
  void warn_of_undriven_inputs();
  DesignBench& bench();
  [[nodiscard]] bool is_connected() const { return connected_; }

  const Machine& machine_;
  RtlCounts counts_;

 private:
  [[noreturn]] void fail(Cycles cycle, const std::string& transaction, const BenchFailure& failure);

  DesignSource source_;
  Site site_;
  BenchOptions options_;
  std::optional<DesignBench> bench_;
  bool connected_ = false;
  std::string error_;
};

}  // namespace ipusim::rtl
