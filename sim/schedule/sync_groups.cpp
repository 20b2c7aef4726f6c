#include "sim/schedule/sync_groups.hpp"

#include <algorithm>

namespace ipusim::sim {

void SyncGroups::start(Chips chips) {
  chips_ = chips;
  table_.clear();
  groups_.clear();
  named_.clear();
  all_ = &intern(ChipSet().set() >> (max_chips - chips.size()));
  joined_.reset();
}

const SyncGroup& SyncGroups::intern(const ChipSet& set) {
  const auto [entry, is_new] = groups_.try_emplace(set, SyncGroup{set});
  for (size_t chip = 0; is_new && chip < chips_.size(); ++chip) {
    if (set[chip]) entry->second.chips.push_back(chips_[chip].get());
  }
  return entry->second;
}

void SyncGroups::note_step(const SystemChip& chip) {
  joined_.reset(chip.id().value);
  Cycles& furthest = furthest_[chip.id().value];
  furthest = std::max(furthest, chip.progress().now);
}

const SyncGroup& SyncGroups::group_of(const SystemChip& chip) {
  const uint64_t name = chip.progress().group;
  if (chip.progress().zone != isa::Zone::system || name == 0) return *all_;
  const SyncGroup*& group = named_[name];
  if (group == nullptr) {
    const ChipSet set = table_.empty() ? ChipSet(name) : name <= table_.size() ? table_[name - 1] : ChipSet();
    // A group with a chip that is not active is no group of any chip.
    group = &intern((set & ~all_->set).any() ? ChipSet() : set);
  }
  if (!group->set[chip.id().value]) throw Trap(chip.locate({FaultCause::bad_sync_group, name}));
  return *group;
}

ChipSet SyncGroups::waiting_with(const SystemChip& chip) {
  const SyncGroup& group = group_of(chip);
  ChipSet waiting;
  for (const SystemChip* other : group.chips) {
    waiting[other->id().value] =
        is_held(*other) && other->progress().zone == chip.progress().zone && &group_of(*other) == &group;
  }
  return waiting;
}

const SystemChip& SyncGroups::latest(const SyncGroup& group) {
  return **std::ranges::max_element(group.chips, {}, [](const SystemChip* chip) { return chip->progress().now; });
}

void SyncGroups::join(const SyncGroup& group, Cycles time, Cycles RunCounters::*cause) {
  const SystemChip& last = latest(group);
  RunCounters path = last.counters();
  path.*cause += time - last.progress().now;
  Cycles furthest = time;
  for (const SystemChip* chip : group.chips) furthest = std::max(furthest, furthest_[chip->id().value]);
  for (SystemChip* chip : group.chips) {
    chip->delay_release(time, path);
    furthest_[chip->id().value] = furthest;
  }
  joined_ |= group.set;
}

}  // namespace ipusim::sim
