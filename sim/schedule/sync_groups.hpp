#pragma once

#include <tuple>
#include <unordered_map>
#include <vector>

#include "sim/chip/system_chip.hpp"
#include "support/archive.hpp"

namespace ipusim::sim {

/// The chips that meet at a sync.
struct SyncGroup {
  ChipSet set;
  /// In ascending order.
  std::vector<SystemChip*> chips;
};

/// The rules of syncs that span chips or include the host: which chips wait for which, and in which order the others
/// go on. They depend only on the chips' progress, so every rank reaches the same decisions.
class SyncGroups {
 public:
  /// Of two chips that can go on, the one with the lesser Order does so first.
  using Order = std::tuple<Cycles, Cycles, ChipId>;

  /// A program starts on these chips. Its tiles name a group by a bit for each chip.
  void start(Chips chips);
  /// Before any chip steps, this makes them name a group by its row of the table instead, counted from 1.
  void use_table(std::vector<ChipSet> table) { table_ = std::move(table); }
  void begin_run(Cycles time) { furthest_.assign(chips_.size(), time); }
  /// The chip has left any sync that it was at, and has computed.
  void note_step(const SystemChip& chip);

  [[nodiscard]] Order order_of(const SystemChip& chip) const {
    return {furthest_[chip.id().value], chip.progress().now, chip.id()};
  }
  /// Whether the chip is at a sync that other chips, or the host, have yet to reach.
  [[nodiscard]] bool is_held(const SystemChip& chip) const {
    const ChipProgress& progress = chip.progress();
    return progress.phase == ChipProgress::Phase::at_sync && progress.zone != isa::Zone::chip &&
           !joined_[chip.id().value];
  }
  /// The chips that the chip's present sync needs. Equal groups are the same object, which lasts until the next
  /// `start`. Throws Trap if the tiles name an impossible group.
  const SyncGroup& group_of(const SystemChip& chip);
  /// Those of that group that have reached the sync.
  ChipSet waiting_with(const SystemChip& chip);
  /// The chip whose time is the latest, of a group or of all.
  [[nodiscard]] static const SystemChip& latest(const SyncGroup& group);
  [[nodiscard]] const SystemChip& latest() const { return latest(*all_); }

  /// Lets a group go on at `time`. The wait after its last chip's arrival counts towards `cause`.
  void join(const SyncGroup& group, Cycles time, Cycles RunCounters::*cause);

  /// Reading needs a `start` first.
  void archive(Archive& archive) {
    archive(table_, joined_, furthest_);
    archive.require(furthest_.size() == chips_.size());
  }

 private:
  const SyncGroup& intern(const ChipSet& set);

  Chips chips_;
  std::vector<ChipSet> table_;
  std::unordered_map<ChipSet, SyncGroup> groups_;
  /// By what the tiles' sync group registers hold.
  std::unordered_map<uint64_t, const SyncGroup*> named_;
  const SyncGroup* all_ = nullptr;
  /// The chips whose present sync their whole group has reached.
  ChipSet joined_;
  /// The latest time that each chip has been at. Its present time can be earlier, since its compute tiles and its I/O
  /// tiles keep times of their own. A group that joins shares the latest of its members'.
  std::vector<Cycles> furthest_;
};

}  // namespace ipusim::sim
