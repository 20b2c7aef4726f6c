#pragma once

#include <cstdint>

#include "spec/units.hpp"

namespace ipusim::pci {

/// No vendor ID is assigned to this project; 0x1234 is the one that emulated devices commonly use.
constexpr uint16_t vendor_id = 0x1234;
constexpr uint16_t device_id = 0x1472;
/// Processing accelerator.
constexpr uint32_t class_code = 0x120000;

/// The function's address spaces, numbered as VFIO numbers them.
enum class Region : uint32_t { registers = 0, description = 2, msix = 4, config = 7 };

constexpr uint64_t size_of(Region region) {
  switch (region) {
    case Region::registers:
    case Region::msix: return 0x1000;
    case Region::description: return 0x4000;
    case Region::config: return 0x100;
  }
  return 0;
}

/// The address of a region's byte on the model's TLM target socket.
constexpr uint64_t address_of(Region region, uint64_t offset) { return static_cast<uint64_t>(region) << 32 | offset; }

/// The end of Region::description: what the device has to say about its fault, up to a zero byte.
constexpr uint64_t fault_text_offset = 0x3000;
constexpr uint64_t fault_text_bytes = size_of(Region::description) - fault_text_offset;

/// A tile as TILE_SELECT and FAULT_TILE hold it.
constexpr uint64_t tile_selector(ChipId chip, TileId tile) { return chip.value << 16 | tile.value; }
constexpr ChipId selected_chip(uint64_t selector) { return ChipId{selector >> 16}; }
constexpr TileId selected_tile(uint64_t selector) { return TileId{selector & 0xffff}; }

constexpr uint64_t command_offset = 4;
constexpr uint16_t command_memory = 1 << 1;
constexpr uint16_t command_bus_master = 1 << 2;

/// Where the capabilities are in the configuration space.
constexpr uint64_t msix_capability = 0x40;
constexpr uint64_t express_capability = 0x50;
constexpr uint64_t power_capability = 0x90;
constexpr uint64_t msix_control_offset = msix_capability + 2;
constexpr uint16_t msix_enable = 1 << 15;
constexpr uint16_t msix_mask_all = 1 << 14;
constexpr uint64_t device_control_offset = express_capability + 8;
constexpr uint16_t device_control_reset = 1 << 15;
constexpr uint64_t power_control_offset = power_capability + 4;
constexpr uint16_t power_state_d3hot = 3;

/// In Region::msix: the vector's control word, whose bit 0 masks it, and the word whose bit 0 says that it is pending.
constexpr uint64_t vector_control_offset = 12;
constexpr uint64_t pending_bits_offset = 0x800;

}  // namespace ipusim::pci
