#pragma once

#include <optional>
#include <random>
#include <utility>

#include "sim/rtl/plugin.hpp"
#include "sim/rtl/vector_writer.hpp"
#include "spec/machine/machine.hpp"
#include "support/error.hpp"

namespace ipusim::rtl {

/// The design, or its transactor, has given up.
struct BenchFailure : Error {
  using Error::Error;
};

struct BenchOptions {
  /// An FST file, and a folder for a VectorWriter. Either may be empty.
  std::string waves, vectors;
  int64_t stall_percent = 0;
  uint32_t seed = 0;
};

/// Owns a design and its clock.
class DesignBench final : public Bench {
 public:
  /// Adds each clock to `clocks`.
  DesignBench(const Machine& machine, const Plugin& plugin, BenchOptions options, int64_t& clocks);

  /// A transaction begins, at this cycle of the chip.
  void begin(Cycles cycle);
  /// Completes the files.
  void finish();
  Design& design() { return *design_; }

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
  [[nodiscard]] Pin find(std::string_view name, uint32_t width, bool is_input) const;
  void evaluate();

  const Machine& machine_;
  std::string top_;
  BenchOptions options_;
  std::unique_ptr<Design> design_;
  std::optional<VectorWriter> vectors_;
  std::mt19937 random_;
  int64_t& clocks_;

  Pin clock_;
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
