#pragma once

#include <array>
#include <tuple>

#include "sim/chip/system_chip.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::sim {

/// A set of chips has one bit for each.
using ChipSet = uint64_t;

inline ChipSet only(const SystemChip& chip) { return ChipSet{1} << chip.id().value; }
inline bool has(ChipSet set, const SystemChip& chip) { return (set & only(chip)) != 0; }

/// The rules of syncs that span chips or include the host: which chips wait for which, and in which order the others
/// go on. They depend only on the chips' progress, so every rank reaches the same decisions.
class SyncGroups {
 public:
  /// Of two chips that can go on, the one with the lesser Order does so first.
  using Order = std::tuple<Cycles, Cycles, ChipId>;

  /// A program starts on these chips.
  void start(Chips chips);
  void begin_run(Cycles time) { furthest_.fill(time); }
  /// The chip has left any sync that it was at, and has computed.
  void note_step(const SystemChip& chip);

  [[nodiscard]] Order order_of(const SystemChip& chip) const {
    return {furthest_[chip.id().value], chip.progress().now, chip.id()};
  }
  /// Whether the chip is at a sync that other chips, or the host, have yet to reach.
  [[nodiscard]] bool is_held(const SystemChip& chip) const;
  /// The chips that the chip's present sync needs. Throws Trap if the tiles name an impossible group.
  [[nodiscard]] ChipSet group_of(const SystemChip& chip) const;
  /// Those of that group that have reached the sync.
  [[nodiscard]] ChipSet waiting_with(const SystemChip& chip) const;
  /// The chip of a set whose time is the latest.
  [[nodiscard]] const SystemChip& latest(ChipSet set = ~ChipSet{0}) const;

  /// Lets a group go on at `time`. The wait after its last chip's arrival counts towards `cause`.
  void join(ChipSet group, Cycles time, Cycles RunCounters::*cause);

 private:
  Chips chips_;
  /// The chips whose present sync their whole group has reached.
  ChipSet joined_ = 0;
  /// The latest time that each chip has been at. Its present time can be earlier, since its compute tiles and its I/O
  /// tiles keep times of their own. A group that joins shares the latest of its members'.
  std::array<Cycles, max_chips> furthest_{};
};

}  // namespace ipusim::sim
