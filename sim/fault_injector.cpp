#include "sim/fault_injector.hpp"

namespace ipusim::sim {

using Kind = InjectedFault::Kind;
using Event = InjectedFault::Event;

int64_t FaultInjector::Armed::draw(int64_t limit, int64_t given) {
  return given != InjectedFault::drawn ? given : static_cast<int64_t>(random() % std::max<int64_t>(limit, 1));
}

FaultInjector::FaultInjector(const Machine& machine, const DeviceParts& parts) : machine_(machine), parts_(parts) {
  parts.host_link.on_event = [this](Event event) { notify(event); };
  parts.scheduler.on_sync = [this](Cycles cycle) { notify(Event::sync, cycle); };
}

void FaultInjector::arm(const InjectedFault& fault) {
  constexpr size_t max_armed = 10'000;
  fault.check(machine_);
  if (armed_.size() >= max_armed) throw InputError("the device has {} faults to come already", max_armed);
  Armed armed{fault, std::mt19937_64(fault.seed)};
  if (fault.event == Event::now) return apply(armed);
  if (parts_.scheduler.state() == DeviceState::running) armed.due = Cycles{fault.cycle + armed.draw(fault.within)};
  armed_.push_back(std::move(armed));
}

void FaultInjector::disarm() {
  armed_.clear();
  clear_transients();
  for (const auto& chip : parts_.chips) chip->health.replace_cells();
}

void FaultInjector::clear_transients() {
  parts_.host_link.host_memory.fail_next = false;
  parts_.host_link.msix.messages_to_lose = 0;
  for (LinkHealth& link : parts_.links.health()) link.errors_to_come = link.trainings_to_fail = 0;
}

void FaultInjector::notify(Event event, Cycles cycle) {
  if (armed_.empty() || applying_) return;
  armed_.remove_if([&](Armed& armed) {
    InjectedFault& fault = armed.fault;
    if (event == Event::run && fault.event == Event::sync) armed.due = Cycles{fault.cycle + armed.draw(fault.within)};
    if (event != fault.event || (event == Event::sync && cycle < armed.due)) return false;
    armed.due = no_deadline;
    if (fault.after > 0) {
      --fault.after;
      return false;
    }
    if (armed.draw(fault.one_in) == 0) apply(armed);
    return fault.one_in == 0;
  });
}

void FaultInjector::apply(Armed& armed) {
  InjectedFault fault = armed.fault;
  const auto is_possible = [&] {
    return machine_.chips > 1 || (fault.kind != Kind::link_errors && fault.kind != Kind::link_down);
  };
  while (fault.kind == Kind::any || !is_possible())
    fault.kind = static_cast<Kind>(armed.draw(static_cast<int64_t>(Kind::any)));
  HostLink& host_link = parts_.host_link;
  applying_ = true;
  switch (fault.kind) {
    case Kind::link_errors:
    case Kind::link_down: break_link(armed, fault); break;
    case Kind::dma_error: host_link.host_memory.fail_next = true; break;
    case Kind::lost_interrupt: host_link.msix.messages_to_lose += fault.count; break;
    case Kind::spurious_interrupt:
      for (int64_t i = 0; i < fault.count; ++i) host_link.msix.signal();
      break;
    case Kind::mailbox_timeout: parts_.board.hang(); break;
    case Kind::surprise_removal: host_link.set_removed(true); break;
    default: break_tile(armed, fault);
  }
  applying_ = false;
  ++happened_;
  host_link.monitor.log.note("FAULT", "{}", to_yaml(fault));
}

/// What is drawn is among the chips and tiles that ran last, where it matters.
int64_t FaultInjector::chips_in_use() const {
  const auto started = static_cast<int64_t>(parts_.scheduler.started_chips());
  return started > 0 ? started : machine_.chips;
}

void FaultInjector::break_tile(Armed& armed, InjectedFault& fault) {
  fault.chip = armed.draw(chips_in_use(), fault.chip);
  if (parts_.chips[fault.chip]->here() == nullptr) throw InputError("faults need all the chips in one process");
  Chip& chip = *parts_.chips[fault.chip]->here();
  fault.tile = armed.draw(chip.active_tiles() > 0 ? chip.active_tiles() : machine_.chip.tiles, fault.tile);
  const TileId tile{fault.tile};
  if (fault.kind == Kind::hung_tile) return chip.health.hang(tile);
  if (fault.address == InjectedFault::drawn) fault.address = isa::memory_base + armed.draw(machine_.tile.memory);
  fault.bit = armed.draw(8, fault.bit);
  const ChipHealth::Cell cell{tile, TileAddress{fault.address}, static_cast<uint8_t>(fault.bit)};
  if (fault.kind == Kind::stuck_bit) return chip.health.stick(cell);
  *chip.core(tile).memory().writable(fault.address, 1) ^= std::byte{1} << cell.bit;
  chip.health.flip(cell);
}

void FaultInjector::break_link(Armed& armed, InjectedFault& fault) {
  std::vector<LinkHealth*> candidates;
  for (LinkHealth& link : parts_.links.health()) {
    if (link.chips.touches(fault.chip) && link.chips.touches(fault.peer)) candidates.push_back(&link);
  }
  const auto unused = std::stable_partition(candidates.begin(), candidates.end(), [&](const LinkHealth* link) {
    return link->chips.high.value < chips_in_use();
  });
  if (unused != candidates.begin()) candidates.erase(unused, candidates.end());
  LinkHealth& link = *candidates.at(armed.draw(std::ssize(candidates)));
  fault.chip = link.chips.low.value;
  fault.peer = link.chips.high.value;
  if (fault.kind == Kind::link_errors) {
    link.errors_to_come += fault.count;
  } else {
    link.fail();
    link.trainings_to_fail = fault.count - 1;
  }
}

}  // namespace ipusim::sim
