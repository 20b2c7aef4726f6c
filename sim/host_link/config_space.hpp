#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "spec/pci.hpp"

namespace ipusim::sim {

/// The function's PCI configuration space: a type 0 header, and capabilities for MSI-X, PCI Express and power
/// management.
class ConfigSpace {
 public:
  ConfigSpace();

  /// The range must lie within the space. Read-only bits ignore writes, which is also how BARs show their size.
  void access(uint64_t offset, std::span<std::byte> data, bool write);

  /// Whether the bit is set in the 16-bit register at `offset`.
  [[nodiscard]] bool has(uint64_t offset, uint16_t bit) const;
  /// In the power state D3hot, both of these are false whatever the command register says.
  [[nodiscard]] bool bus_master() const { return enables(pci::command_bus_master); }
  [[nodiscard]] bool memory_space() const { return enables(pci::command_memory); }

 private:
  [[nodiscard]] bool enables(uint16_t bit) const {
    return has(pci::command_offset, bit) && !has(pci::power_control_offset, pci::power_state_d3hot);
  }
  void define(size_t offset, size_t bytes, uint32_t value, uint32_t writable = 0);

  static constexpr size_t size = pci::size_of(pci::Region::config);
  std::array<std::byte, size> bytes_{};
  std::array<std::byte, size> writable_{};
};

}  // namespace ipusim::sim
