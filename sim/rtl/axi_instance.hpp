#pragma once

#include <algorithm>

#include "sim/blocks/memory.hpp"
#include "sim/rtl/axi_manager.hpp"
#include "sim/rtl/instance.hpp"
#include "sim/rtl/plugin_loader.hpp"

namespace ipusim::rtl {

/// A user's design behind AXI4-Lite: a tile's peripheral, or a chip's streaming memory.
class AxiInstance final : public Instance, public blocks::MappedDevice {
 public:
  AxiInstance(const Machine& machine, const RtlSetup::Attachment& setup, const Site& site, const BenchOptions& options)
      : Instance(machine, load_plugin(setup.plugin), site, options), setup_(setup) {}

  void reset() override { Instance::reset(); }

  /// The design's clock first catches up with `cycle`, unless it has stopped by then.
  Cycles access(uint64_t address, std::span<std::byte> data, bool write, Cycles cycle) override {
    const int64_t gap = std::clamp<int64_t>((cycle - free_).value, 0, setup_.run_on);
    const auto describe = [&] {
      return fmt::format("a {} of {} bytes at {:#x}", write ? "write" : "read", data.size(), address);
    };
    return attempt(cycle, describe, [&] {
      manager_->idle(gap);
      const int64_t before = counts_.clock_cycles;
      manager_->access(address, data, write);
      const Cycles taken{counts_.clock_cycles - before};
      free_ = cycle + taken;
      return taken;
    });
  }

 private:
  void connect(Bench& bench) override { manager_.emplace(bench, setup_); }

  const RtlSetup::Attachment& setup_;
  std::optional<AxiManager> manager_;
  /// When the last access ended.
  Cycles free_;
};

}  // namespace ipusim::rtl
