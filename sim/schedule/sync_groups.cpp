#include "sim/schedule/sync_groups.hpp"

#include <algorithm>

namespace ipusim::sim {

void SyncGroups::start(Chips chips) {
  chips_ = chips;
  joined_ = 0;
}

void SyncGroups::note_step(const SystemChip& chip) {
  joined_ &= ~only(chip);
  Cycles& furthest = furthest_[chip.id().value];
  furthest = std::max(furthest, chip.progress().now);
}

bool SyncGroups::is_held(const SystemChip& chip) const {
  const ChipProgress& progress = chip.progress();
  return progress.phase == ChipProgress::Phase::at_sync && progress.zone != isa::Zone::chip && !has(joined_, chip);
}

ChipSet SyncGroups::group_of(const SystemChip& chip) const {
  const ChipProgress& progress = chip.progress();
  const ChipSet all = ~ChipSet{0} >> (max_chips - chips_.size());
  const ChipSet group = progress.zone == isa::Zone::system && progress.group != 0 ? progress.group : all;
  if (!has(group, chip) || (group & ~all) != 0) throw Trap(chip.locate({FaultCause::bad_sync_group, group}));
  return group;
}

ChipSet SyncGroups::waiting_with(const SystemChip& chip) const {
  ChipSet waiting = 0;
  for (const auto& other : chips_) {
    if (is_held(*other) && other->progress().zone == chip.progress().zone && group_of(*other) == group_of(chip))
      waiting |= only(*other);
  }
  return waiting;
}

const SystemChip& SyncGroups::latest(ChipSet set) const {
  return **std::ranges::max_element(chips_, {},
                                    [&](const auto& chip) { return std::pair(has(set, *chip), chip->progress().now); });
}

void SyncGroups::join(ChipSet group, Cycles time, Cycles RunCounters::*cause) {
  RunCounters path = latest(group).counters();
  path.*cause += time - latest(group).progress().now;
  Cycles furthest = time;
  for (const auto& chip : chips_) {
    if (has(group, *chip)) furthest = std::max(furthest, furthest_[chip->id().value]);
  }
  for (const auto& chip : chips_) {
    if (!has(group, *chip)) continue;
    chip->delay_release(time, path);
    furthest_[chip->id().value] = furthest;
  }
  joined_ |= group;
}

}  // namespace ipusim::sim
