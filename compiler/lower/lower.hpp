#pragma once

#include "compiler/plan/plan.hpp"
#include "compiler/tile/tile_program.hpp"

namespace ipusim::compiler {

struct LowerOptions {
  /// Told how many of the plan's nodes are done.
  std::function<void(size_t done, size_t all)> progress;
  bool stochastic_rounding = false;
  uint32_t float_traps = 0;
  /// The labels that the result starts with. Each chip of a replica continues the list of the chip before.
  std::vector<std::string> labels = {""};
};

/// Writes the buffers, vertices and messages that a plan for the module calls for, and chooses nothing itself. It takes
/// the plan by value so as to free each node's part when that is done. Throws OutOfMemory if an operand is in more
/// pieces than a tile could hold descriptors for.
TileProgram lower(const Module& module, Plan plan, const Machine& machine, const LowerOptions& options = {});

}  // namespace ipusim::compiler
