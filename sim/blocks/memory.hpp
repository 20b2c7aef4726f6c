#pragma once

#include <cstddef>
#include <span>

#include "spec/units.hpp"

namespace ipusim::sim {
class TileMemory;
}

namespace ipusim::blocks {

/// A read or a write of neighbouring bytes.
struct Access {
  uint64_t address = 0;
  std::span<std::byte> data;
  bool write = false;
};

/// A user's design that is read and written at addresses: a tile's peripheral, or a chip's streaming memory.
/// Its calls throw sim::Trap.
class MappedDevice {
 public:
  virtual ~MappedDevice() = default;
  /// Makes accesses that begin at `cycle`, and returns how long they took. Several may be in flight at once, but their
  /// effect is that of this order.
  virtual Cycles access(std::span<const Access> accesses, Cycles cycle) = 0;
  /// The next access begins with a reset.
  virtual void reset() = 0;
};

/// A peripheral may also act by itself: it may interrupt its tile, and read and write the tile's memory.
class Peripheral : public MappedDevice {
 public:
  /// The memory must outlive it.
  virtual void master(sim::TileMemory& memory) = 0;
  /// Whether it can act by itself and its clock is still running, so that its tile must keep it up to date.
  [[nodiscard]] virtual bool is_awake() const = 0;
  /// Brings its clock up to `cycle`, unless that has stopped and `wakes` is false. Returns the level of its interrupt.
  virtual bool catch_up(Cycles cycle, bool wakes) = 0;
  /// Runs its clock from `cycle` until its interrupt is high, and returns how long that took.
  virtual Cycles await_interrupt(Cycles cycle) = 0;
};

}  // namespace ipusim::blocks
