// The scheduler's states, and its place in SystemC's time. rounds.cpp has what it does while the chips run.

#include "sim/schedule/scheduler.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "sim/base/clock.hpp"
#include "support/internal_error.hpp"

namespace ipusim::sim {

Scheduler::Scheduler(const sc_core::sc_module_name& name, const Machine& machine, Chips chips, LinkNetwork& links,
                     OutboundThread& outbound, Peers* peers)
    : sc_module(name), machine_(machine), chips_(chips), links_(links), outbound_(outbound), peers_(peers) {
  SC_METHOD(step);
  sensitive << wake_;
  dont_initialize();
}

void Scheduler::start(uint32_t chips, uint32_t tiles, TileAddress entry, const RunSettings& settings) {
  start_chips(chips, tiles, entry);
  begin_run({}, settings);
}

void Scheduler::start_chips(uint32_t chips, uint32_t tiles, TileAddress entry) {
  active_ = chips_.first(chips);
  for (const auto& chip : active_) chip->start(tiles, entry);
  links_.reset();
  groups_.start(active_);
  unposted_.reset();
  host_releases_ = 0;
  last_fault_ = {};
  started_chips_ = chips;
  started_tiles_ = tiles;
  booting_ = true;
}

void Scheduler::resume() {
  state_ = DeviceState::running;
  wake_.notify(sc_core::SC_ZERO_TIME);
}

void Scheduler::restore(std::function<void()> load, const RunSettings& settings) {
  load_ = std::move(load);
  settings_ = settings;
  settings_.tracing = Tracing::off;
  resume();
}

void Scheduler::archive(Archive& archive) {
  auto chips = static_cast<uint32_t>(started_chips_);
  uint32_t tiles = started_tiles_;
  Cycles began = run_start_;
  archive(chips, tiles, began);
  if (archive.is_reading()) {
    archive.require(chips >= 1 && chips <= chips_.size() && tiles >= 1 && tiles <= machine_.chip.tiles &&
                    began >= Cycles{});
    start_chips(chips, tiles, {});
    begin_run(began, settings_);
  }
  archive(booting_, host_releases_, now_, unposted_, groups_);
  for (const auto& chip : active_) {
    archive(*chip->here());
    archive.require(!unposted_[chip->id().value] || chip->progress().phase == ChipProgress::Phase::at_sync);
  }
}

void Scheduler::fetch_sync_table(std::function<std::vector<ChipSet>()> read) {
  go_outside([this, read = std::move(read)] { groups_.use_table(read()); });
}

void Scheduler::go_outside(std::function<void()> job) {
  is_outside_ = true;
  outbound_.post(this, [this, job = std::move(job), since = sc_core::sc_time_stamp()] {
    try {
      job();
    } catch (const Trap& trap) {
      fail(trap.fault);
    } catch (const std::exception&) {
      during("simulating the tiles", [] { throw; });
    }
    is_outside_ = false;
    // The host may poke before the next step has run.
    waiting_for_host_ = is_blocked_;
    time_outside_ += sc_core::sc_time_stamp() - since;
    wake_.notify();
  });
}

void Scheduler::cancel_outside() {
  outbound_.cancel(this);
  is_outside_ = is_blocked_ = false;
}

void Scheduler::release_host(uint64_t syncs, const RunSettings& settings) {
  host_releases_ = syncs - 1;
  booting_ = false;
  begin_run(groups_.latest().progress().now, settings);
}

void Scheduler::begin_run(Cycles time, const RunSettings& settings) {
  for (const auto& chip : active_) chip->begin_run(settings.host_word, settings.tracing);
  now_ = run_start_ = time;
  time_outside_ = sc_core::SC_ZERO_TIME;
  cancel_outside();
  drop_round();
  early_faults_.clear();
  groups_.begin_run(time);
  settings_ = settings;
  deadline_ = settings.limit > Cycles{} && settings.limit < no_deadline - time ? time + settings.limit : no_deadline;
  state_ = DeviceState::running;
  wake_.notify(sc_core::SC_ZERO_TIME);
  hooks.run_begins(time);
}

void Scheduler::stop() {
  if (peers_ != nullptr && state_ == DeviceState::running) peers_->report(peers_->absence());
  wake_.cancel();
  cancel_outside();
  state_ = DeviceState::idle;
  fault_ = {};
  active_ = {};
  hang_.reset();
  load_ = nullptr;
  waiting_for_host_ = false;
}

void Scheduler::fail(const Fault& fault) {
  if (peers_ != nullptr && state_ == DeviceState::running) peers_->report(fault);
  stop_with(fault);
}

void Scheduler::stop_with(const Fault& fault) {
  if (state_ == DeviceState::faulted) return;
  cancel_outside();
  fault_ = fault;
  if (fault.cause == FaultCause::cycle_limit) fault_.value = settings_.limit.value;
  last_fault_ = fault_;
  enter(DeviceState::faulted);
}

void Scheduler::poke() {
  if (std::exchange(waiting_for_host_, false)) wake_.notify(sc_core::SC_ZERO_TIME);
}

RunCounters Scheduler::counters() const {
  if (active_.empty()) return {};
  RunCounters total = groups_.latest().counters();
  total.syncs = active_.front()->counters().syncs;
  total.instructions = total.exchange_bytes = 0;
  total.activity = {};
  double most_joules = 0;
  for (const auto& chip : active_) {
    RunCounters own = chip->counters();
    own.activity[Count::chip_cycles] = total.total().value;
    total.instructions += own.instructions;
    total.exchange_bytes += own.exchange_bytes;
    total.activity += own.activity;
    most_joules = std::max(most_joules, energy_.of(own.activity).total());
  }
  constexpr double most_picojoules = 9e18;
  total.chip_picojoules = std::llround(std::min(most_joules * 1e12, most_picojoules));
  return total;
}

void Scheduler::step() {
  if (state_ != DeviceState::running || is_outside_) return;
  if (hang_) return fail(*hang_);
  try {
    if (load_) std::exchange(load_, nullptr)();
    waiting_for_host_ = !play_round();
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
  if (!round_.empty()) return wake_.notify(sc_core::SC_ZERO_TIME);
  const SystemChip* next = earliest_ready();
  const Cycles time = std::max(now_, (next != nullptr ? *next : groups_.latest()).progress().now);
  const sc_core::sc_time duration = duration_of(machine_, time - std::exchange(now_, time));
  const sc_core::sc_time passed = std::min(duration, time_outside_);
  time_outside_ -= passed;
  wake_.notify(duration - passed);
}

void Scheduler::end_run(DeviceState state) {
  // Firmware that boots to its first host sync has not begun the run that a user means.
  if (!booting_ || state != DeviceState::at_host_sync) on_sync(groups_.latest().progress().now - run_start_);
  for (const auto& chip : active_) {
    if (Chip* local = chip->here()) local->scrub();
  }
  if (state_ == DeviceState::running) enter(state);
}

void Scheduler::enter(DeviceState state) {
  state_ = state;
  hooks.interrupt(reg::interrupts_state);
}

}  // namespace ipusim::sim
