#include "sim/sequencer.hpp"

#include <algorithm>

#include "sim/clock.hpp"

namespace ipusim::sim {

Sequencer::Sequencer(const sc_core::sc_module_name& name, const Machine& machine,
                     std::span<const std::unique_ptr<Chip>> chips)
    : sc_module(name), machine_(machine), chips_(chips) {
  // A method and not a thread: TBB misjudges the depth of a coroutine's stack.
  SC_METHOD(step);
  sensitive << wake_;
  dont_initialize();
}

void Sequencer::start(uint32_t chips, uint32_t tiles, TileAddress entry, const RunSettings& settings) {
  active_ = chips_.first(chips);
  for (const auto& chip : active_) chip->start(tiles, entry);
  joined_ = host_releases_ = 0;
  begin_run({}, settings);
}

void Sequencer::release_host(uint64_t syncs, const RunSettings& settings) {
  host_releases_ = syncs - 1;
  begin_run(latest().now(), settings);
}

void Sequencer::begin_run(Cycles time, const RunSettings& settings) {
  for (const auto& chip : active_) chip->begin_run(settings.host_word);
  hooks.run_begins(time);
  now_ = time;
  limit_ = settings.limit;
  deadline_ = limit_ > Cycles{} && limit_ < no_deadline - time ? time + limit_ : no_deadline;
  state_ = DeviceState::running;
  wake_.notify(sc_core::SC_ZERO_TIME);
}

void Sequencer::stop() {
  wake_.cancel();
  state_ = DeviceState::idle;
  fault_ = {};
  active_ = {};
}

void Sequencer::fail(const Fault& fault) {
  if (state_ == DeviceState::faulted) return;
  fault_ = fault;
  if (fault.cause == FaultCause::cycle_limit) fault_.value = limit_.value;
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
  try {
    if (Chip* chip = earliest_ready(); chip == nullptr) {
      join_chips();
    } else if (!advance(*chip)) {
      waiting_for_host_ = true;
      return;
    }
  } catch (const Trap& trap) {
    fail(trap.fault);
  }
  if (state_ != DeviceState::running) return;
  const Chip* next = earliest_ready();
  const Cycles time = std::max(now_, (next != nullptr ? *next : latest()).now());
  wake_.notify(duration_of(machine_, time - std::exchange(now_, time)));
}

bool Sequencer::advance(Chip& chip) {
  if (chip.phase() == Chip::Phase::at_sync) {
    if (chip.now() > deadline_) throw Trap(chip.witness().locate({FaultCause::cycle_limit}));
    if (!chip.release()) return false;
    joined_ &= ~(uint64_t{1} << chip.id().value);
  }
  chip.compute(deadline_);
  if (chip.phase() != Chip::Phase::console_full) return true;
  hooks.interrupt(reg::interrupts_console);
  return false;
}

Chip* Sequencer::earliest_ready() const {
  Chip* earliest = nullptr;
  for (const auto& chip : active_) {
    const bool held = chip->phase() == Chip::Phase::at_sync && chip->zone() != isa::Zone::chip &&
                      (joined_ >> chip->id().value & 1) == 0;
    if (held || chip->phase() == Chip::Phase::halted) continue;
    if (earliest == nullptr || chip->now() < earliest->now()) earliest = chip.get();
  }
  return earliest;
}

const Chip& Sequencer::latest() const {
  return **std::ranges::max_element(active_, {}, [](const auto& chip) { return chip->now(); });
}

/// No chip can go on alone: each has halted or is at a sync with others.
void Sequencer::join_chips() {
  const auto halted = [](const auto& chip) { return chip->phase() == Chip::Phase::halted; };
  const auto first_waiting = std::ranges::find_if_not(active_, halted);
  if (first_waiting == active_.end()) return enter(DeviceState::halted);
  const isa::Zone zone = (*first_waiting)->zone();
  const auto absent = [&](const auto& chip) { return halted(chip) || chip->zone() != zone; };
  if (const auto chip = std::ranges::find_if(active_, absent); chip != active_.end()) {
    const uint64_t waiting = active_.size() - std::ranges::count_if(active_, absent);
    throw Trap((*chip)->witness().locate({FaultCause::sync_deadlock, waiting * (*chip)->active_tiles()}));
  }

  Cycles time = latest().now();
  RunCounters path = latest().counters();
  if (zone == isa::Zone::host) {
    const Cycles drained = std::max(time, hooks.output_drained());
    path.host += drained - time;
    time = drained;
  }
  if (time > deadline_) throw Trap(latest().witness().locate({FaultCause::cycle_limit}));
  for (const auto& chip : active_) chip->delay_release(time, path);
  joined_ = ~uint64_t{0};
  if (zone != isa::Zone::host) return;
  if (host_releases_ == 0) return enter(DeviceState::at_host_sync);
  --host_releases_;
}

void Sequencer::enter(DeviceState state) {
  state_ = state;
  hooks.interrupt(reg::interrupts_state);
}

}  // namespace ipusim::sim
