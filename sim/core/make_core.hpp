#pragma once

#include <memory>

#include "sim/blocks/core.hpp"
#include "sim/core/code_cache.hpp"

namespace ipusim::sim {

/// What the tiles of one chip share. It does not change while they run.
struct TileEnvironment {
  const Machine& machine;
  CodeCache& code;
  ChipId chip;
  uint32_t host_word = 0;
  Tracing tracing = Tracing::off;
};

/// Makes the model of a tile's core. The environment and the memory must outlive it.
std::unique_ptr<Core> make_core(const TileEnvironment& environment, TileId id, std::span<std::byte> memory);

}  // namespace ipusim::sim
