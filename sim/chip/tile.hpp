#pragma once

#include <tlm_utils/simple_target_socket.h>

#include "sim/core/tile_core.hpp"

namespace ipusim::sim {

/// A tile. Its core is stepped by the chip, on any thread, and has no SystemC process.
class Tile : public sc_core::sc_module {
 public:
  /// The SRAM at its tile addresses, with DMI and debug transport. Reading `console_port` drains the console.
  tlm_utils::simple_target_socket<Tile> sram{"sram"};
  static constexpr uint64_t console_port = 0;

  TileCore core;

  Tile(const sc_core::sc_module_name& name, const TileEnvironment& environment, TileId id, std::span<std::byte> memory);

 private:
  void transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  unsigned debug_transport(tlm::tlm_generic_payload& payload);
  bool grant_dmi(tlm::tlm_generic_payload& payload, tlm::tlm_dmi& dmi);
};

}  // namespace ipusim::sim
