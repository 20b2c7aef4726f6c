#pragma once

#include "sim/rtl/axi_manager.hpp"
#include "sim/rtl/axi_subordinate.hpp"

namespace ipusim::rtl {

/// Drives all the pins of a design on AXI: its subordinate port, its clocks and resets, and a peripheral's manager
/// port.
class AxiDesign {
 public:
  /// Finds the pins, and resets the design. `memory` serves the manager port. It is empty unless this is a peripheral.
  AxiDesign(DesignBench& bench, const RtlSetup::Attachment& setup, const std::string& block,
            AxiSubordinate::Memory memory);

  /// How the subordinate port's clock compares with the chip's.
  [[nodiscard]] RtlSetup::Ratio ratio() const { return ratio_; }
  [[nodiscard]] bool has_interrupt() const { return interrupt_.has_value(); }
  [[nodiscard]] bool acts_by_itself() const { return interrupt_ || subordinate_; }
  /// The level of the interrupt, as the last rising edge has left it.
  [[nodiscard]] bool interrupts() const { return interrupt_ && interrupt_->high(); }
  [[nodiscard]] bool is_mastering() const { return subordinate_ && subordinate_->is_busy(); }

  /// The accesses go on in the following clocks, for as long as it `is_accessed`.
  void begin(std::span<const blocks::Access> accesses) { manager_.begin(accesses); }
  [[nodiscard]] bool is_accessed() const { return manager_.is_busy(); }
  void clock();

 private:
  void find_peripheral_pins(const RtlSetup::Attachment& setup, AxiSubordinate::Memory memory);
  void start(const RtlSetup::Attachment& setup);

  DesignBench& bench_;
  AxiChecker checker_;
  AxiPins pins_;
  AxiManager manager_;
  std::optional<AxiSubordinate> subordinate_;
  std::optional<Pin> interrupt_;
  RtlSetup::Ratio ratio_;
};

}  // namespace ipusim::rtl
