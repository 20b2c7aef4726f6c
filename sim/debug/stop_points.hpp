#pragma once

#include <algorithm>
#include <optional>
#include <set>

#include "sim/core/tile_observer.hpp"

namespace ipusim::sim {

/// Where a debugger wants a tile to stop.
class StopPoints {
 public:
  enum class Watch : uint8_t { write, read, access };

  struct Watchpoint {
    Watch kind;
    uint32_t address;
    uint32_t bytes;

    friend bool operator==(const Watchpoint&, const Watchpoint&) = default;
  };

  std::set<uint32_t> breakpoints;
  /// The tile stops once, at its first instruction from this cycle. Going backwards, it is its last one up to there.
  std::optional<Cycles> cycle;

  /// Its bytes must exist.
  void watch(const Watchpoint& watchpoint) {
    unwatch(watchpoint);
    watched_.push_back({watchpoint});
  }
  void unwatch(const Watchpoint& watchpoint) {
    std::erase_if(watched_, [&](const Watched& watched) { return watched.point == watchpoint; });
  }
  [[nodiscard]] bool watches() const { return !watched_.empty(); }

  [[nodiscard]] std::optional<Watchpoint> touched_by(const Step& step) const {
    for (const MemoryAccess& access : step.accesses) {
      for (const auto& [point, value] : watched_) {
        const bool overlaps =
            access.address - point.address < point.bytes || point.address - access.address < access.bytes;
        if (overlaps && point.kind != (access.write ? Watch::read : Watch::write)) return point;
      }
    }
    return std::nullopt;
  }

  /// A watchpoint whose memory is not what it was at the last call. That is how writes from outside are noticed.
  std::optional<Watchpoint> take_change(const TileMemory& memory) {
    std::optional<Watchpoint> changed;
    for (auto& [point, last_value] : watched_) {
      const std::span value(memory.readable({point.address, point.address + point.bytes}), point.bytes);
      if (point.kind == Watch::read || std::ranges::equal(value, last_value)) continue;
      last_value.assign(value.begin(), value.end());
      changed = point;
    }
    return changed;
  }

 private:
  struct Watched {
    Watchpoint point;
    std::vector<std::byte> last_value;
  };

  std::vector<Watched> watched_;
};

/// Why a debugger holds a tile.
struct Halt {
  enum class Reason : uint8_t {
    step,
    breakpoint,
    watchpoint,
    cycle,
    /// The next instruction is that of a context which has not been resumed.
    held_up,
    history_begins,
    history_ends,
  };

  Reason reason = Reason::step;
  uint32_t context = 0;
  StopPoints::Watchpoint watchpoint{};
};

}  // namespace ipusim::sim
