#pragma once

#include <tlm_utils/simple_target_socket.h>

#include "sim/core/make_core.hpp"

namespace ipusim::sim {

/// A tile. Its core is stepped by the chip, on any thread, and has no SystemC process.
class Tile : public sc_core::sc_module {
  std::unique_ptr<Core> core_;

 public:
  /// The SRAM at its tile addresses, with DMI and debug transport. Reading `console_port` drains the console.
  tlm_utils::simple_target_socket<Tile> sram{"sram"};
  static constexpr uint64_t console_port = 0;

  Core& core = *core_;

  Tile(const sc_core::sc_module_name& name, const TileEnvironment& environment, TileId id, std::span<std::byte> memory);

  /// Asks for the tile's peripheral, and for the replacements of the blocks in its core.
  void attach(blocks::Replacements& replacements, TilePlace place);
  /// Forgets the program and the console, and resets the peripheral.
  void reset();
  /// Passes the access that the core has stopped at to the peripheral, and brings `progress` up to date. Throws Trap.
  void serve_peripheral(Core::Progress& progress);

 private:
  /// Returns false for bytes that do not exist, or that are unknown in a timing-only run.
  bool access_memory(uint64_t address, std::span<std::byte> data, bool write);
  void transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  unsigned debug_transport(tlm::tlm_generic_payload& payload);
  bool grant_dmi(tlm::tlm_generic_payload& payload, tlm::tlm_dmi& dmi);

  blocks::Peripheral* peripheral_ = nullptr;
};

}  // namespace ipusim::sim
