#pragma once

#include "sim/blocks/core.hpp"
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

/// Sees instructions of a tile, on the thread that runs the tile. Results and cycles are the same with it.
class TileObserver {
 public:
  virtual ~TileObserver() = default;

  /// The earliest time from which it must see each instruction, if a context has reached `now`. Until then, the tile
  /// runs at full speed, and shows it only the instructions at marked addresses and those that another observer must
  /// see.
  [[nodiscard]] virtual Cycles next_interest(Cycles now) const { return now; }

  /// A program has been started.
  virtual void started() {}
  /// `written` has the ranges that have been written from outside the tile since the last turn.
  virtual void turn_begins(const Core::Turn& /*turn*/, std::span<const AddressRange> /*written*/) {}
  /// False ends the tile's turn. The question is asked again in the next one.
  virtual bool allows(const Step& /*step*/) { return true; }
  /// `state` is that of the context after the instruction. An instruction that traps is not shown.
  virtual void executed(const Step& step, const Context& state) = 0;
  /// The tile's turn is over.
  virtual void paused() {}
};

}  // namespace ipusim::sim
