#pragma once

#include <optional>
#include <random>
#include <set>
#include <utility>

#include "sim/rtl/bridge_design.hpp"
#include "sim/rtl/other_clocks.hpp"
#include "sim/rtl/vector_writer.hpp"
#include "spec/machine/machine.hpp"
#include "support/error.hpp"

namespace ipusim::rtl {

/// The design, or its transactor, has given up.
struct BenchFailure : Error {
  using Error::Error;
};

/// The design differs from what it is checked against.
struct Mismatch : BenchFailure {
  using BenchFailure::BenchFailure;

  template <typename Value>
  static Mismatch of(std::string_view name, const Value& in_rtl, const Value& expected, const char* where = "model") {
    return Mismatch("mismatch: {} is {} in the RTL and {} in the {}", name, in_rtl, expected, where);
  }
};

struct BenchOptions {
  /// An FST file, and a folder for a VectorWriter. Either may be empty.
  std::string waves, vectors;
  int64_t stall_percent = 0;
  uint32_t seed = 0;
};

/// Where a design comes from: a plug-in, or else the socket of another simulator.
struct DesignSource {
  const Plugin* plugin = nullptr;
  std::string bridge;
};

/// Owns a design and its clocks.
class DesignBench final : public Bench {
 public:
  /// Adds each period of the main clock to `clocks`. Throws BenchFailure.
  DesignBench(const Machine& machine, const DesignSource& source, BenchOptions options, int64_t& clocks);

  /// A transaction begins, at this cycle of the chip.
  void begin(Cycles cycle);
  /// Completes the files.
  void finish();
  Design& design() { return *design_; }
  [[nodiscard]] const Plugin& plugin() const { return *plugin_; }

  /// These two come before `reset`. The clock rises `edges` times in `periods` periods of the main one.
  void add_clock(std::string_view name, int64_t edges, int64_t periods);
  void add_reset(std::string_view name, bool active_high) { resets_.emplace_back(input(name, 1), active_high); }
  /// The same as `input` and `output`, for a pin that the design may lack.
  std::optional<Pin> optional_pin(std::string_view name, bool is_input, uint32_t width = 0);
  /// The inputs that nothing has asked for.
  [[nodiscard]] std::vector<std::string_view> undriven_inputs() const;

  Pin input(std::string_view name, uint32_t width) override { return find(name, width, true); }
  Pin output(std::string_view name, uint32_t width) override { return find(name, width, false); }
  [[nodiscard]] std::span<const Pin> pins() const override { return design_->pins(); }
  [[nodiscard]] int64_t setting(std::string_view key) const override;
  void reset(std::string_view clock, std::string_view reset, bool active_high) override;
  void settle() override;
  void tick() override;
  void progress(std::string_view next) override;
  void pause(int64_t cycles) override { cycle_ += cycles; }
  bool stall() override { return options_.stall_percent > 0 && std::cmp_less(random_() % 100, options_.stall_percent); }
  [[noreturn]] void fail(const std::string& why) const override { throw BenchFailure("{}", why); }

 private:
  [[nodiscard]] Pin find(std::string_view name, uint32_t width, bool is_input);
  void evaluate();
  void warn_of_unknowns();
  void tick_with_other_clocks();

  const Machine& machine_;
  BenchOptions options_;
  std::unique_ptr<Design> design_;
  /// This is the design if it is in another simulator, and otherwise null.
  BridgeDesign* bridge_ = nullptr;
  Plugin bridge_plugin_;
  const Plugin* plugin_;
  std::set<std::string_view> driven_;
  std::optional<VectorWriter> vectors_;
  std::mt19937 random_;
  int64_t& clocks_;

  Pin clock_;
  /// Those that have been added take the place of the others at the next reset.
  OtherClocks other_clocks_, added_clocks_;
  /// Each is given with whether it is active high.
  std::vector<std::pair<Pin, bool>> resets_;
  bool settled_ = false;
  bool in_reset_ = false;
  int64_t waited_ = 0;
  std::string awaited_;

  bool waves_open_ = false;
  bool dumping_ = false;
  /// In the waves.
  int64_t cycle_ = 0;
  int64_t dumped_until_ = 0;
};

}  // namespace ipusim::rtl
