// The scheduler's rounds: choosing chips, stepping them, and joining those that have reached the same sync.

#include <algorithm>
#include <bit>
#include <utility>

#include "sim/schedule/distant_chip.hpp"
#include "sim/schedule/scheduler.hpp"
#include "support/packing.hpp"

namespace ipusim::sim {
namespace {

using Phase = ChipProgress::Phase;

/// What the ranks tell each other of a chip that has taken a step.
struct Outcome {
  ChipId chip;
  ChipReport report;
  bool at_gateway;
  Scheduler::GatewayTimes gateway;
};

}  // namespace

bool Scheduler::play_round() {
  if (round_ == 0 && !plan_round()) {
    join_host();
    return true;
  }
  bool host_must_read = false;
  while (to_step_ != 0) {
    if (host_must_read) return false;
    Chip& chip = *active_[std::countr_zero(to_step_)]->here();
    if (!leave_sync(chip)) {
      if (!has(hooks.resting(), chip)) return false;
      // A drain has brought the chip to rest. Other ranks cannot know that, so for them the run ends here.
      round_ = to_step_ = 0;
      if (peers_ == nullptr) return true;
      peers_->report(peers_->absence());
      end_run(DeviceState::drained);
      return true;
    }
    to_step_ &= ~only(chip);
    chip.compute(deadline_);
    host_must_read = must_be_read(chip);
  }
  finish_round();
  return !host_must_read;
}

bool Scheduler::plan_round() {
  const SystemChip* first = earliest_ready();
  if (first == nullptr) return false;
  if (has(unposted_, *first)) {
    announce_release(*first);
    carry_link_traffic(first->progress().now);
  }
  // One device steps its chips one after another. Running some ahead would gain it nothing, and would change which of
  // two faults it finds, and the order in which it asks its host for data.
  const bool runs_ahead = peers_ != nullptr;
  for (const auto& chip : active_) {
    if (chip.get() != first && !(runs_ahead && is_ready(*chip, 0) && !meets_others_out_of_turn(*chip))) continue;
    round_ |= only(*chip);
    if (chip->here() != nullptr) to_step_ |= only(*chip);
  }
  return true;
}

void Scheduler::finish_round() {
  const ChipSet round = std::exchange(round_, 0);
  if (peers_ != nullptr) share_reports(round);
  for (const auto& chip : active_) {
    if (has(round, *chip)) groups_.note_step(*chip);
  }
  for (const auto& chip : active_) {
    if (has(round, *chip) && groups_.is_held(*chip) && chip->progress().zone == isa::Zone::system) join_group(*chip);
  }
}

void Scheduler::share_reports(ChipSet round) {
  std::string ours;
  for (const auto& one : active_) {
    const Chip* chip = one->here();
    if (chip == nullptr || !has(round, *chip)) continue;
    const ChipReport report{chip->progress(), chip->counters(), chip->locate({})};
    pack(ours, Outcome{chip->id(), report, chip->is_at_gateway(), hooks.gateway_times(chip->id())});
  }
  for (const std::string& part : peers_->exchange(round, Parts(peers_->share().ranks, ours))) {
    for (std::string_view rest = part; !rest.empty();) {
      const auto outcome = unpack<Outcome>(rest);
      SystemChip& chip = *active_[outcome.chip.value];
      if (auto* distant = dynamic_cast<DistantChip*>(&chip)) distant->follow(outcome.report);
      at_gateway_ = outcome.at_gateway ? at_gateway_ | only(chip) : at_gateway_ & ~only(chip);
      hooks.book_gateway(outcome.chip, outcome.gateway);
    }
  }
}

bool Scheduler::is_ready(const SystemChip& chip, ChipSet resting) const {
  return !groups_.is_held(chip) && chip.progress().phase != Phase::halted && !has(resting, chip);
}

SystemChip* Scheduler::earliest_ready() const {
  const ChipSet resting = hooks.resting();
  SystemChip* earliest = nullptr;
  for (const auto& chip : active_) {
    if (!is_ready(*chip, resting)) continue;
    if (earliest == nullptr || groups_.order_of(*chip) < groups_.order_of(*earliest)) earliest = chip.get();
  }
  return earliest;
}

/// A chip's link messages wait until it is the earliest of all. Its use of a gateway waits until no earlier chip of
/// that gateway can still come to use it.
bool Scheduler::meets_others_out_of_turn(const SystemChip& chip) const {
  if (has(unposted_, chip)) return true;
  if (!has(at_gateway_, chip)) return false;
  const auto gateway_of = [&](const SystemChip& one) { return one.id().value / machine_.host.chips_per_link; };
  return std::ranges::any_of(active_, [&](const auto& other) {
    const ChipProgress& progress = other->progress();
    const bool is_done =
        progress.phase == Phase::halted || (groups_.is_held(*other) && progress.zone == isa::Zone::host);
    return gateway_of(*other) == gateway_of(chip) && !is_done && groups_.order_of(*other) < groups_.order_of(chip);
  });
}

void Scheduler::announce_release(const SystemChip& chip) {
  if (chip.progress().now > deadline_) throw Trap(chip.locate({FaultCause::cycle_limit}));
  on_sync(chip.progress().now - run_start_);
}

bool Scheduler::leave_sync(Chip& chip) {
  if (chip.progress().phase != Phase::at_sync) return true;
  announce_release(chip);
  return chip.release(chip.progress().zone == isa::Zone::system ? groups_.group_of(chip) : 0);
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
    if (!has(unposted_, *chip) || chip->progress().now != release) continue;
    if (Chip* local = chip->here()) local->post_link_messages(groups_.group_of(*chip));
    unposted_ &= ~only(*chip);
  }
  // The complement keeps this topic apart from those of rounds, which are sets of chips.
  if (peers_ != nullptr) links_.share_posted(*peers_, ~static_cast<uint64_t>(release.value));
  links_.carry();
}

void Scheduler::join(ChipSet group, Cycles time, Cycles RunCounters::*cause) {
  if (time > deadline_) throw Trap(groups_.latest(group).locate({FaultCause::cycle_limit}));
  groups_.join(group, time, cause);
}

void Scheduler::join_group(const SystemChip& chip) {
  const ChipSet group = groups_.group_of(chip);
  if (groups_.waiting_with(chip) != group) return;
  join(group, groups_.latest(group).progress().now + links_.sync_latency(group), &RunCounters::sync);
  unposted_ |= group;
}

/// No chip can go on: each has halted, rests, is at a sync that its group has not reached, or is at a host sync.
void Scheduler::join_host() {
  if (hooks.resting() != 0) return end_run(DeviceState::drained);
  // A chip at a system sync is preferred, since that sync is the one that can never complete.
  const SystemChip* waiter = nullptr;
  for (const auto& chip : active_) {
    if (groups_.is_held(*chip) && (waiter == nullptr || chip->progress().zone < waiter->progress().zone))
      waiter = chip.get();
  }
  if (waiter == nullptr) return end_run(DeviceState::halted);

  const ChipSet waiting = groups_.waiting_with(*waiter);
  if (const ChipSet absent = groups_.group_of(*waiter) & ~waiting; absent != 0) {
    const uint64_t tiles = uint64_t{started_tiles_} * std::popcount(waiting);
    throw Trap(active_[std::countr_zero(absent)]->locate({FaultCause::sync_deadlock, tiles, waiting}));
  }
  join(waiting, std::max(groups_.latest().progress().now, hooks.output_delivered()), &RunCounters::host);
  if (host_releases_ == 0) return end_run(DeviceState::at_host_sync);
  --host_releases_;
}

}  // namespace ipusim::sim
