// The scheduler's rounds: choosing chips, stepping them, and joining those that have reached the same sync.

#include <tbb/parallel_for_each.h>

#include <algorithm>
#include <set>
#include <utility>

#include "sim/base/hash.hpp"
#include "sim/schedule/distant_chip.hpp"
#include "sim/schedule/scheduler.hpp"
#include "support/packing.hpp"

namespace ipusim::sim {
namespace {

using Phase = ChipProgress::Phase;

/// The chips that are stepped at once have about this many tiles at most, so that the device goes on answering its
/// host.
constexpr size_t most_tiles_at_once = 8192;
constexpr size_t most_chips_at_once = 64;

/// What the ranks tell each other of a chip that has taken a step.
struct Outcome {
  ChipId chip;
  ChipReport report;
  Scheduler::GatewayTimes gateway;
};

template <typename Action>
void in_parallel(std::span<Chip* const> chips, Action action) {
  if (chips.size() > 1) return tbb::parallel_for_each(chips.begin(), chips.end(), action);
  for (Chip* chip : chips) action(chip);
}

}  // namespace

bool Scheduler::play_round() {
  if (round_.empty() && approach_pause()) {
    settings_.pause_at.reset();
    on_pause();
    enter(DeviceState::paused);
    return true;
  }
  if (round_.empty() && !plan_round()) {
    join_host();
    return true;
  }
  const size_t most = std::clamp<size_t>(most_tiles_at_once / started_tiles_, 2, most_chips_at_once);
  const auto batch = std::span(to_step_).first(std::min(to_step_.size(), most));
  plan_exchanges(batch.subspan(released_));
  for (; released_ < batch.size(); ++released_) {
    Chip& chip = *batch[released_];
    bool has_left = true;
    keeping_faults(chip, [&] { has_left = leave_sync(chip); });
    if (has_left) continue;
    if (is_outside_ || !hooks.resting()[chip.id().value]) return false;
    // A drain has brought the chip to rest. In one device it is the round's first, so no other has been released.
    // Other ranks cannot know of it, so for them the run ends here.
    drop_round();
    if (peers_ == nullptr) return true;
    peers_->report(peers_->absence());
    end_run(DeviceState::drained);
    return true;
  }

  compute(batch);
  bool host_must_read = false;
  for (Chip* chip : batch) host_must_read |= must_be_read(*chip);
  to_step_.erase(to_step_.begin(), to_step_.begin() + std::ssize(batch));
  released_ = 0;
  if (to_step_.empty()) finish_round();
  return !host_must_read;
}

/// A chip that runs ahead of the earliest may fault later than another will. Its fault waits until it is the earliest.
template <typename Action>
void Scheduler::keeping_faults(const Chip& chip, Action action) {
  if (early_faults_.contains(chip.id())) return;
  try {
    action();
  } catch (const Trap& trap) {
    if (peers_ != nullptr || &chip == round_.front()) throw;
    early_faults_.emplace(chip.id(), trap.fault);
  }
}

void Scheduler::plan_exchanges(std::span<Chip* const> chips) {
  // Replicas have the same exchange, which one of them plans for all.
  std::set<uint64_t> keys;
  std::vector<Chip*> planners;
  for (Chip* chip : chips) {
    if (chips.size() > 1 && chip->progress().phase == Phase::at_sync && chip->fabric.can_be_planned_ahead() &&
        keys.insert(chip->fabric.plan_key()).second) {
      planners.push_back(chip);
    }
  }
  in_parallel(planners, [](Chip* chip) {
    try {
      chip->fabric.plan();
    } catch (const Trap&) {
      // Its release will meet the same fault.
    }
  });
}

void Scheduler::compute(std::span<Chip* const> chips) {
  for (Chip* chip : chips) keeping_faults(*chip, [&] { chip->prepare_turns(); });
  in_parallel(chips, [&](Chip* chip) {
    if (!early_faults_.contains(chip->id())) chip->take_turns(deadline_);
  });
  for (Chip* chip : chips) keeping_faults(*chip, [&] { chip->finish_turns(); });
}

bool Scheduler::plan_round() {
  SystemChip* first = earliest_ready();
  if (first == nullptr) return false;
  if (const auto fault = early_faults_.find(first->id()); fault != early_faults_.end()) throw Trap(fault->second);
  if (unposted_[first->id().value]) {
    announce_release(*first);
    carry_link_traffic(first->progress().now);
  }
  round_.push_back(first);
  if (peers_ != nullptr || !needs_strict_order()) {
    const ChipSet& resting = hooks.resting();
    for (const auto& chip : active_) {
      const bool rests = peers_ == nullptr && resting[chip->id().value];
      if (chip.get() != first && is_ready(*chip) && !rests && !early_faults_.contains(chip->id()) &&
          !meets_others_out_of_turn(*chip)) {
        round_.push_back(chip.get());
      }
    }
  }
  for (SystemChip* chip : round_) {
    if (Chip* local = chip->here()) to_step_.push_back(local);
  }
  return true;
}

bool Scheduler::approach_pause() {
  if (!settings_.pause_at || !early_faults_.empty()) return false;
  const SystemChip* const first = earliest_ready();
  if ((first != nullptr ? *first : groups_.latest()).progress().now - run_start_ < *settings_.pause_at) return false;
  bool any_at_sync = false;
  for (const auto& chip : active_) {
    const Phase phase = chip->progress().phase;
    any_at_sync |= phase == Phase::at_sync;
    if (phase == Phase::at_sync || phase == Phase::halted || peers_ != nullptr) continue;
    round_.push_back(chip.get());
    to_step_.push_back(chip->here());
  }
  return any_at_sync && round_.empty();
}

void Scheduler::drop_round() {
  round_.clear();
  to_step_.clear();
  released_ = 0;
}

void Scheduler::finish_round() {
  if (peers_ != nullptr) share_reports();
  std::erase_if(round_, [&](const SystemChip* chip) { return early_faults_.contains(chip->id()); });
  for (const SystemChip* chip : round_) groups_.note_step(*chip);
  std::set<const SyncGroup*> seen;
  for (const SystemChip* chip : round_) {
    if (groups_.is_held(*chip) && chip->progress().zone == isa::Zone::system &&
        seen.insert(&groups_.group_of(*chip)).second) {
      join_group(*chip);
    }
  }
  round_.clear();
}

void Scheduler::share_reports() {
  std::string ours;
  uint64_t topic = 0;
  for (SystemChip* one : round_) {
    topic = mix_into(topic, one->id().value + 1);
    const Chip* chip = one->here();
    if (chip == nullptr) continue;
    pack(ours,
         Outcome{chip->id(), {chip->progress(), chip->counters(), chip->locate({})}, hooks.gateway_times(chip->id())});
  }
  for (const std::string& part : peers_->exchange(topic, Parts(peers_->share().ranks, ours))) {
    for (std::string_view rest = part; !rest.empty();) {
      const auto outcome = unpack<Outcome>(rest);
      SystemChip& chip = *active_[outcome.chip.value];
      if (chip.here() != nullptr) continue;
      static_cast<DistantChip&>(chip).follow(outcome.report);
      hooks.book_gateway(outcome.chip, outcome.gateway);
    }
  }
}

bool Scheduler::is_ready(const SystemChip& chip) const {
  return (!groups_.is_held(chip) && chip.progress().phase != Phase::halted) || early_faults_.contains(chip.id());
}

SystemChip* Scheduler::earliest_ready() const {
  const ChipSet& resting = hooks.resting();
  SystemChip* earliest = nullptr;
  for (const auto& chip : active_) {
    if (!is_ready(*chip) || resting[chip->id().value]) continue;
    if (earliest == nullptr || groups_.order_of(*chip) < groups_.order_of(*earliest)) earliest = chip.get();
  }
  return earliest;
}

/// A chip's link messages wait until it is the earliest of all. So does its use of a gateway in one device, whose host
/// is therefore asked for data in order of time. Among ranks, that waits only until no earlier chip of the same gateway
/// can still come to use it.
bool Scheduler::meets_others_out_of_turn(const SystemChip& chip) const {
  if (unposted_[chip.id().value]) return true;
  if (!chip.progress().is_at_gateway()) return false;
  if (peers_ == nullptr) return true;
  const auto sharing = static_cast<size_t>(machine_.host.chips_per_link);
  const Chips rest = active_.subspan(chip.id().value / sharing * sharing);
  return std::ranges::any_of(rest.first(std::min(sharing, rest.size())), [&](const auto& other) {
    const ChipProgress& progress = other->progress();
    const bool is_done =
        progress.phase == Phase::halted || (groups_.is_held(*other) && progress.zone == isa::Zone::host);
    return !is_done && groups_.order_of(*other) < groups_.order_of(chip);
  });
}

void Scheduler::announce_release(const SystemChip& chip) {
  if (chip.progress().now > deadline_) throw Trap(chip.locate({FaultCause::cycle_limit}));
  on_sync(chip.progress().now - run_start_);
}

bool Scheduler::leave_sync(Chip& chip) {
  if (chip.progress().phase != Phase::at_sync) return true;
  if (std::exchange(is_blocked_, false)) return false;
  announce_release(chip);
  if (!chip.progress().is_at_gateway()) return chip.release();
  chip.plan_exchange();
  go_outside([this, &chip] { is_blocked_ = !chip.release(); });
  return false;
}

bool Scheduler::must_be_read(Chip& chip) {
  if (chip.progress().phase != Phase::console_full && !chip.trace.is_full()) return false;
  hooks.interrupt(reg::interrupts_console);
  return true;
}

/// Groups that are released in the same cycle compete for the links packet by packet. A later one waits for what
/// earlier ones have booked.
void Scheduler::carry_link_traffic(Cycles release) {
  for (const auto& chip : active_) {
    if (!unposted_[chip->id().value] || chip->progress().now != release) continue;
    if (Chip* local = chip->here()) local->post_link_messages(groups_.group_of(*chip).set);
    unposted_.reset(chip->id().value);
  }
  links_.carry(release, peers_);
}

void Scheduler::join(const SyncGroup& group, Cycles time, Cycles RunCounters::*cause) {
  if (time > deadline_) throw Trap(SyncGroups::latest(group).locate({FaultCause::cycle_limit}));
  groups_.join(group, time, cause);
}

void Scheduler::join_group(const SystemChip& chip) {
  const SyncGroup& group = groups_.group_of(chip);
  if (groups_.waiting_with(chip) != group.set) return;
  join(group, SyncGroups::latest(group).progress().now + links_.sync_latency(group.set), &RunCounters::sync);
  unposted_ |= group.set;
}

/// No chip can go on: each has halted, rests, is at a sync that its group has not reached, or is at a host sync.
void Scheduler::join_host() {
  if (hooks.resting().any()) return end_run(DeviceState::drained);
  // A chip at a system sync is preferred, since that sync is the one that can never complete.
  const SystemChip* waiter = nullptr;
  for (const auto& chip : active_) {
    if (groups_.is_held(*chip) && (waiter == nullptr || chip->progress().zone < waiter->progress().zone))
      waiter = chip.get();
  }
  if (waiter == nullptr) return end_run(DeviceState::halted);

  const SyncGroup& group = groups_.group_of(*waiter);
  const ChipSet waiting = groups_.waiting_with(*waiter);
  const auto absent =
      std::ranges::find_if(group.chips, [&](const SystemChip* chip) { return !waiting[chip->id().value]; });
  if (absent != group.chips.end()) {
    const uint64_t tiles = uint64_t{started_tiles_} * waiting.count();
    throw Trap((*absent)->locate({FaultCause::sync_deadlock, tiles, (waiting & ChipSet(~uint64_t{0})).to_ullong()}));
  }
  join(group, std::max(groups_.latest().progress().now, hooks.output_delivered()), &RunCounters::host);
  if (host_releases_ == 0) return end_run(DeviceState::at_host_sync);
  --host_releases_;
}

}  // namespace ipusim::sim
