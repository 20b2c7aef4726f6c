#pragma once

#include "sim/core/context.hpp"
#include "sim/core/tile_memory.hpp"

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

  /// False makes the tile's `run` return. The question is asked again at the next.
  virtual bool allows(const Step& /*step*/) { return true; }
  /// `state` is the context's afterwards. An instruction that traps is not shown.
  virtual void executed(const Step& step, const Context& state) = 0;
  /// The tile's `run` is over.
  virtual void paused() {}
};

}  // namespace ipusim::sim
