#pragma once

#include "compiler/graph/graph.hpp"
#include "compiler/tile/tile_program.hpp"

namespace ipusim::compiler {

struct LowerOptions {
  /// Spends cycles to need less tile memory.
  bool frugal = false;
  /// Told how many of the module's nodes are done.
  std::function<void(size_t done, size_t all)> progress;
  /// How many of the chip's last tiles only move data.
  uint32_t io_tiles = 0;
  bool stochastic_rounding = false;
  uint32_t float_traps = 0;
  /// Those that the result starts with.
  std::vector<std::string> labels = {""};
};

/// Maps a module's tensors to tiles and its operations to steps. If one buffer alone is too large for a tile, the
/// result ends after that operation, and `emit` reports it.
TileProgram lower(const Module& module, const Machine& machine, const LowerOptions& options = {});

}  // namespace ipusim::compiler
