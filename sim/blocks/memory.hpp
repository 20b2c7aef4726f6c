#pragma once

#include <cstddef>
#include <span>

#include "spec/units.hpp"

namespace ipusim::blocks {

/// A user's design that is read and written at addresses: a tile's peripheral, or a chip's streaming memory.
class MappedDevice {
 public:
  virtual ~MappedDevice() = default;
  /// Makes an access that begins at `cycle`, and returns how long it took. Throws sim::Trap.
  virtual Cycles access(uint64_t address, std::span<std::byte> data, bool write, Cycles cycle) = 0;
  /// The next access begins with a reset.
  virtual void reset() = 0;
};

}  // namespace ipusim::blocks
