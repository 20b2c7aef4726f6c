#include "sim/schedule/scheduler.hpp"

#include <algorithm>
#include <bit>

#include "sim/base/clock.hpp"
#include "support/internal_error.hpp"

namespace ipusim::sim {

Sequencer::Sequencer(const sc_core::sc_module_name& name, const Machine& machine,
                     std::span<const std::unique_ptr<Chip>> chips, LinkNetwork& links, Peers* peers)
    : sc_module(name), machine_(machine), chips_(chips), links_(links), peers_(peers) {
  // A method and not a thread: TBB misjudges the depth of a coroutine's stack.
  SC_METHOD(step);
  sensitive << wake_;
  dont_initialize();
}

void Sequencer::start(uint32_t chips, uint32_t tiles, TileAddress entry, const RunSettings& settings) {
  active_ = chips_.first(chips);
  for (const auto& chip : active_) chip->start(tiles, entry);
  links_.reset();
  joined_ = unposted_ = host_releases_ = 0;
  last_fault_ = {};
  started_chips_ = chips;
  started_tiles_ = tiles;
  booting_ = true;
  begin_run({}, settings);
}

void Sequencer::release_host(uint64_t syncs, const RunSettings& settings) {
  host_releases_ = syncs - 1;
  booting_ = false;
  begin_run(latest().now(), settings);
}

void Sequencer::begin_run(Cycles time, const RunSettings& settings) {
  for (const auto& chip : active_) chip->begin_run(settings.host_word, settings.tracing);
  now_ = run_start_ = time;
  round_ = to_step_ = 0;
  turns_.fill(time);
  limit_ = settings.limit;
  deadline_ = limit_ > Cycles{} && limit_ < no_deadline - time ? time + limit_ : no_deadline;
  state_ = DeviceState::running;
  wake_.notify(sc_core::SC_ZERO_TIME);
  hooks.run_begins(time);
}

void Sequencer::stop() {
  if (peers_ != nullptr && state_ == DeviceState::running) peers_->report(peers_->absence());
  wake_.cancel();
  state_ = DeviceState::idle;
  fault_ = {};
  active_ = {};
  hang_.reset();
  waiting_for_host_ = false;
}

void Sequencer::fail(const Fault& fault) {
  if (peers_ != nullptr && state_ == DeviceState::running) peers_->report(fault);
  stop_with(fault);
}

void Sequencer::stop_with(const Fault& fault) {
  if (state_ == DeviceState::faulted) return;
  fault_ = fault;
  if (fault.cause == FaultCause::cycle_limit) fault_.value = limit_.value;
  last_fault_ = fault_;
  enter(DeviceState::faulted);
}

void Sequencer::poke() {
  if (std::exchange(waiting_for_host_, false)) wake_.notify(sc_core::SC_ZERO_TIME);
}

RunCounters Sequencer::counters() const {
  if (active_.empty()) return {};
  RunCounters total = latest().counters();
  total.syncs = active_.front()->counters().syncs;
  total.instructions = total.exchange_bytes = 0;
  for (const auto& chip : active_) {
    total.instructions += chip->counters().instructions;
    total.exchange_bytes += chip->counters().exchange_bytes;
  }
  return total;
}

void Sequencer::step() {
  if (state_ != DeviceState::running) return;
  if (hang_) return fail(*hang_);
  try {
    waiting_for_host_ = !(peers_ != nullptr ? play_round() : step_earliest());
    if (waiting_for_host_) return;
  } catch (const Peers::Failed& failed) {
    return stop_with(failed.fault);
  } catch (const Trap& trap) {
    if (trap.fault.cause != FaultCause::tile_hung) return fail(trap.fault);
    hang_ = trap.fault;
    return wake_.notify(duration_of(machine_, machine_.cycles_in(machine_.board.watchdog)));
  } catch (const std::exception&) {
    during("simulating the tiles", [] { throw; });
  }
  if (state_ != DeviceState::running) return;
  const Chip* next = earliest_ready();
  const Cycles time = std::max(now_, (next != nullptr ? *next : latest()).now());
  wake_.notify(duration_of(machine_, time - std::exchange(now_, time)));
}

bool Sequencer::step_earliest() {
  Chip* chip = earliest_ready();
  if (chip == nullptr) {
    join_host();
    return true;
  }
  if (!leave_sync(*chip)) return (hooks.resting() & bit_of(*chip)) != 0;
  chip->compute(deadline_);
  if (held(*chip) && chip->zone() == isa::Zone::system) join_group(*chip);
  return !must_be_read(*chip);
}

bool Sequencer::leave_sync(Chip& chip) {
  if (chip.phase() != Chip::Phase::at_sync) return true;
  if (chip.now() > deadline_) throw Trap(chip.locate({FaultCause::cycle_limit}));
  on_sync(chip.now() - run_start_);
  if ((unposted_ & bit_of(chip)) != 0) carry_link_traffic(chip.now());
  if (!chip.release(chip.zone() == isa::Zone::system ? group_of(chip) : 0)) return false;
  joined_ &= ~bit_of(chip);
  return true;
}

bool Sequencer::must_be_read(Chip& chip) {
  if (chip.phase() != Chip::Phase::console_full && chip.unread_trace().size() < trace_capacity) return false;
  hooks.interrupt(reg::interrupts_console);
  return true;
}

bool Sequencer::held(const Chip& chip) const {
  return chip.phase() == Chip::Phase::at_sync && chip.zone() != isa::Zone::chip && (joined_ & bit_of(chip)) == 0;
}

uint64_t Sequencer::group_of(const Chip& chip) const {
  const uint64_t all = ~uint64_t{0} >> (max_chips - active_.size());
  const uint64_t group = chip.zone() == isa::Zone::system && chip.group() != 0 ? chip.group() : all;
  if ((group & bit_of(chip)) == 0 || (group & ~all) != 0) throw Trap(chip.locate({FaultCause::bad_sync_group, group}));
  return group;
}

uint64_t Sequencer::waiting_with(const Chip& chip) const {
  uint64_t waiting = 0;
  for (const auto& other : active_) {
    if (held(*other) && other->zone() == chip.zone() && group_of(*other) == group_of(chip)) waiting |= bit_of(*other);
  }
  return waiting;
}

Chip* Sequencer::earliest_ready() const {
  const uint64_t resting = hooks.resting();
  Chip* earliest = nullptr;
  for (const auto& chip : active_) {
    if (!is_ready(*chip) || (resting & bit_of(*chip)) != 0) continue;
    if (earliest == nullptr || chip->now() < earliest->now()) earliest = chip.get();
  }
  return earliest;
}

const Chip& Sequencer::latest(uint64_t group) const {
  return **std::ranges::max_element(
      active_, {}, [&](const auto& chip) { return std::pair((group & bit_of(*chip)) != 0, chip->now()); });
}

void Sequencer::join(uint64_t group, Cycles time, Cycles RunCounters::*cause) {
  RunCounters path = latest(group).counters();
  path.*cause += time - latest(group).now();
  if (time > deadline_) throw Trap(latest(group).locate({FaultCause::cycle_limit}));
  Cycles turn = time;
  for (const auto& chip : active_) {
    if ((group & bit_of(*chip)) != 0) turn = std::max(turn, turns_[chip->id().value]);
  }
  for (const auto& chip : active_) {
    if ((group & bit_of(*chip)) == 0) continue;
    chip->delay_release(time, path);
    turns_[chip->id().value] = turn;
  }
  joined_ |= group;
}

void Sequencer::join_group(const Chip& chip) {
  const uint64_t group = group_of(chip);
  if (waiting_with(chip) != group) return;
  join(group, latest(group).now() + links_.sync_latency(group), &RunCounters::sync);
  unposted_ |= group;
}

/// Groups that are released in the same cycle compete for the links packet by packet. A later one waits for what
/// earlier ones have booked.
void Sequencer::carry_link_traffic(Cycles release) {
  for (const auto& chip : active_) {
    if ((unposted_ & bit_of(*chip)) == 0 || chip->now() != release) continue;
    if (chip->is_here()) chip->post_link_messages(group_of(*chip));
    unposted_ &= ~bit_of(*chip);
  }
  if (peers_ != nullptr) links_.share_posted(*peers_, ~static_cast<uint64_t>(release.value));
  links_.carry();
}

/// No chip can go on: each has halted, rests, or is at a sync that its group has not reached, or at a host sync.
void Sequencer::join_host() {
  if (hooks.resting() != 0) return end_run(DeviceState::drained);
  const Chip* waiter = nullptr;
  for (const auto& chip : active_) {
    if (held(*chip) && (waiter == nullptr || chip->zone() < waiter->zone())) waiter = chip.get();
  }
  if (waiter == nullptr) return end_run(DeviceState::halted);

  const uint64_t waiting = waiting_with(*waiter);
  if (const uint64_t absent = group_of(*waiter) & ~waiting; absent != 0) {
    const uint64_t tiles = uint64_t{started_tiles_} * std::popcount(waiting);
    throw Trap(active_[std::countr_zero(absent)]->locate({FaultCause::sync_deadlock, tiles, waiting}));
  }
  join(waiting, std::max(latest().now(), hooks.output_delivered()), &RunCounters::host);
  if (host_releases_ == 0) return end_run(DeviceState::at_host_sync);
  --host_releases_;
}

void Sequencer::end_run(DeviceState state) {
  // Firmware that boots to its first host sync has not begun the run that a user means.
  if (!booting_ || state != DeviceState::at_host_sync) on_sync(latest().now() - run_start_);
  for (const auto& chip : active_) chip->scrub();
  if (state_ == DeviceState::running) enter(state);
}

void Sequencer::enter(DeviceState state) {
  state_ = state;
  hooks.interrupt(reg::interrupts_state);
}

}  // namespace ipusim::sim
