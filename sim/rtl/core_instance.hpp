#pragma once

#include "sim/rtl/core_port.hpp"
#include "sim/rtl/instance.hpp"

namespace ipusim::rtl {

/// A user's RISC-V core that executes a tile's supervisor, beside the model or in its place. Whenever the model does
/// something without the core, the core is reset and loaded with the model's state.
class CoreInstance final : public Instance, public blocks::Processor {
 public:
  /// Throws InputError.
  CoreInstance(const Machine& machine, const Site& site, const BenchOptions& options);

  void restart() override { has_state_ = false; }
  void step(blocks::Supervisor& model) override;

 private:
  /// The architectural state that the core is known to have.
  struct State {
    uint32_t pc = 0;
    CorePort::Registers registers{};

    friend bool operator==(const State&, const State&) = default;
  };
  /// An instruction that the model has executed at the core's request, and that the core has yet to retire.
  struct Served {
    blocks::Retirement record;
    CorePort::Registers registers_before;
  };

  void connect(DesignBench& bench) override;
  [[nodiscard]] bool replaces() const { return machine_.setup.rtl.core.mode == RtlSetup::replace; }
  void execute(blocks::Supervisor& model);
  void retire_served(blocks::Supervisor& model, const Served& served);
  void leave_to(blocks::Supervisor& model);
  /// The core has retired this.
  void follow(const blocks::Retirement& record);
  /// In the mode `replace`, the supervisor loses an issue slot for each of these clocks.
  void charge(blocks::Supervisor& model, int64_t clocks) const;

  std::optional<CorePort> port_;
  State state_;
  /// If this is false, the core must be loaded with the model's state before it goes on.
  bool has_state_ = false;
  std::optional<Served> served_;
  /// The instruction that the core is executing.
  blocks::Supervisor::Next present_{};
};

}  // namespace ipusim::rtl
