#pragma once

#include "spec/registers/registers.hpp"
#include "spec/units.hpp"

namespace ipusim {

/// Why a device stopped: the contents of the FAULT registers.
struct Fault {
  FaultCause cause = FaultCause::none;
  uint64_t value = 0;
  uint64_t detail = 0;
  ChipId chip;
  TileId tile;
  /// 0 is the supervisor, i + 1 is worker i.
  uint32_t context = 0;
  TileAddress pc;
};

}  // namespace ipusim
