#pragma once

#include <verilated.h>
#include <verilated_cov.h>
#include <verilated_fst_c.h>

#include "sim/rtl/plugin.hpp"
#include "sim/rtl/verilated/hooks.hpp"

namespace ipusim::rtl {

template <typename Storage>
Pin pin_of(std::string_view name, uint32_t width, bool is_input, Storage& storage) {
  return {name, width, is_input, std::as_writable_bytes(std::span(&storage, 1))};
}

/// `Top` is a class that Verilator has written. Each instance has a context of its own.
template <typename Top, std::vector<Pin> (*list_pins)(Top&)>
class VerilatedDesign final : public Design {
 public:
  static std::unique_ptr<Design> make() { return std::make_unique<VerilatedDesign>(); }

  ~VerilatedDesign() override {
    guarded([&] { top_.final(); });
    waves_.reset();
  }

  [[nodiscard]] std::span<const Pin> pins() const override { return pins_; }

  const char* evaluate() override {
    guarded([&] { top_.eval(); });
    return stopped_.empty() ? nullptr : stopped_.c_str();
  }

  void open_waves(const std::string& path) override {
    guarded([&] {
      waves_ = std::make_unique<VerilatedFstC>();
      top_.trace(waves_.get(), std::numeric_limits<int>::max());
      waves_->open(path.c_str());
    });
  }
  void dump(uint64_t time) override {
    if (waves_) waves_->dump(time);
  }
  void close_waves() override { waves_.reset(); }

  void write_coverage(const std::string& path) override { context_.coveragep()->write(path.c_str()); }

 private:
  static VerilatedContext* prepared(VerilatedContext& context) {
    context.threads(1);
    context.traceEverOn(true);
    context.commandArgs(0, static_cast<char**>(nullptr));
    return &context;
  }

  template <typename Action>
  void guarded(Action action) {
    Verilated::threadContextp(&context_);
    try {
      if (stopped_.empty()) action();
    } catch (const DesignStopped& stop) {
      stopped_ = stop.what();
    }
  }

  VerilatedContext context_;
  Top top_{prepared(context_)};
  std::vector<Pin> pins_ = list_pins(top_);
  std::unique_ptr<VerilatedFstC> waves_;
  std::string stopped_;
};

}  // namespace ipusim::rtl
