#pragma once

#include "sim/blocks/tile_memory.hpp"
#include "sim/core/architecture/context.hpp"

namespace ipusim::sim {

/// One instruction of one context.
struct Step {
  /// 0 is the supervisor, i + 1 is worker i.
  uint32_t context = 0;
  Cycles time;
  uint32_t pc = 0;
  uint32_t word = 0;
  Instruction instruction{};
  /// A scalar access is known beforehand. A unit's are added as it runs, each from an operand's first byte to its last.
  std::vector<MemoryAccess> accesses;
};

/// Sees each instruction of a tile, on the thread that runs the tile. Results and cycles are the same with it.
class TileObserver {
 public:
  virtual ~TileObserver() = default;

  /// False ends the tile's turn. The question is asked again in the next one.
  virtual bool allows(const Step& /*step*/) { return true; }
  /// `state` is that of the context after the instruction. An instruction that traps is not shown.
  virtual void executed(const Step& step, const Context& state) = 0;
  /// The tile's turn is over.
  virtual void paused() {}
};

}  // namespace ipusim::sim
