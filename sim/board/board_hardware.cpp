#include "sim/board/board_hardware.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "sim/base/clock.hpp"
#include "spec/mailbox.hpp"

namespace ipusim::sim {

BoardHardware::BoardHardware(const sc_core::sc_module_name& name, const Machine& machine, Chips chips,
                             LinkNetwork& links)
    : sc_module(name), machine_(machine), chips_(chips), links_(links) {
  SC_METHOD(do_what_is_due);
  sensitive << due_;
  dont_initialize();

  registers.show(board_reg::in_use, [this] { return hooks.in_use(); });
  registers.show(board_reg::chips, [this] { return chips_.size(); });
  registers.show(board_reg::tiles, [this] { return machine_.chip.tiles; });
  registers.show(board_reg::links, [this] { return links_.health().size(); });
  registers.show(board_reg::chip_clock, [this] { return machine_.chip.clock; });
  registers.show(board_reg::board_clock, [this] { return machine_.board.clock; });
  registers.show(board_reg::host_link_errors, [this] { return hooks.host_link_errors(); });
  registers.on_write(board_reg::sleep, [this](uint64_t microseconds) {
    stall_ += sc_core::sc_time(static_cast<double>(std::min<uint64_t>(microseconds, 1'000'000)), sc_core::SC_US);
  });
  wire_chips();
  wire_links();
  for (LinkHealth& link : links_.health()) link.state = LinkState::down;
}

void BoardHardware::wire_chips() {
  const auto show = [this](const Register& reg, auto member) {
    registers.show(
        reg, [this, member] { return selected_chip() != nullptr ? uint64_t{selected_chip()->health.*member} : 0; });
  };
  show(board_reg::chip_ready, &ChipHealth::ready);
  show(board_reg::parity_errors, &ChipHealth::parity_errors);
  show(board_reg::hung_tiles, &ChipHealth::hangs);
  registers.on_write(board_reg::chip_reset, [this](uint64_t) {
    if (SystemChip* chip = selected_chip()) reset_chip(*chip);
  });
  registers.on_write(board_reg::test_pattern, [this](uint64_t pattern) {
    if (SystemChip* chip = selected_chip()) test_memory(*chip, static_cast<uint32_t>(pattern));
  });
}

void BoardHardware::wire_links() {
  const auto show = [this](const Register& reg, auto read) {
    registers.show(reg, [this, read] {
      return selected_link() != nullptr ? static_cast<uint64_t>(std::invoke(read, *selected_link())) : 0;
    });
  };
  show(board_reg::link_chips,
       [](const LinkHealth& link) { return link.chips.low.value << 16 | link.chips.high.value; });
  show(board_reg::link_state, &LinkHealth::state);
  show(board_reg::link_retries, &LinkHealth::retries);
  show(board_reg::link_failures, &LinkHealth::failures);
  registers.on_write(board_reg::link_train, [this](uint64_t) {
    if (selected_link() != nullptr) train(registers[board_reg::link]);
  });
  registers.on_write(board_reg::link_probe, [this](uint64_t packets) {
    if (selected_link() == nullptr) return;
    hooks.stop_tiles();
    const Cycles time = links_.probe(selected_link()->chips, std::min<uint64_t>(packets, max_probe_packets));
    registers[board_reg::link_probe_cycles] = time.value;
    stall_ += duration_of(machine_, time);
  });
}

void BoardHardware::reset() {
  agenda_.clear();
  due_.cancel();
  registers.reset();
  trained_ = false;
  for (const auto& chip : chips_) chip->health.reset();
  for (LinkHealth& link : links_.health()) link.state = LinkState::down;
}

uint64_t BoardHardware::chips_ready() const {
  uint64_t bits = 0;
  for (const auto& chip : chips_.first(std::min<size_t>(chips_.size(), 64)))
    bits |= uint64_t{chip->health.ready} << chip->id().value;
  return bits;
}

uint64_t BoardHardware::links_down() const {
  return std::ranges::count_if(links_.health(), [](const LinkHealth& link) { return link.state != LinkState::up; });
}

SystemChip* BoardHardware::selected_chip() {
  const uint64_t index = registers[board_reg::chip];
  return index < chips_.size() ? chips_[index].get() : nullptr;
}

LinkHealth* BoardHardware::selected_link() {
  const uint64_t index = registers[board_reg::link];
  return index < links_.health().size() ? &links_.health()[index] : nullptr;
}

void BoardHardware::reset_chip(SystemChip& chip) {
  hooks.stop_tiles();
  if (Chip* local = chip.here()) local->clear();
  chip.health.reset();
  plan(machine_.board.reset_time, {Event::Kind::chip_leaves_reset, chip.id().value});
}

void BoardHardware::test_memory(SystemChip& selected, uint32_t pattern) {
  // The rank that simulates a chip is the one that tests it.
  if (selected.here() == nullptr) registers[board_reg::test_errors] = 0;
  if (selected.here() == nullptr || std::cmp_greater_equal(registers[board_reg::test_tile], machine_.chip.tiles))
    return;
  Chip& chip = *selected.here();
  const TileId tile{registers[board_reg::test_tile]};
  const std::span<std::byte> memory = chip.core(tile).memory().bytes();
  const auto word_at = [pattern](uint32_t offset) { return (isa::memory_base + offset) ^ pattern; };
  for (uint32_t offset = 0; offset < memory.size(); offset += 4) {
    const uint32_t word = word_at(offset);
    std::memcpy(&memory[offset], &word, sizeof(word));
  }
  chip.health.settle(tile, memory);
  uint64_t& errors = registers[board_reg::test_errors] = 0;
  for (uint32_t offset = 0; offset < memory.size(); offset += 4) {
    uint32_t word = 0;
    std::memcpy(&word, &memory[offset], sizeof(word));
    if (word != word_at(offset) && errors++ == 0)
      registers[board_reg::test_address] = isa::memory_base + offset + std::countr_zero(word ^ word_at(offset)) / 8;
  }
  chip.clear(tile);
  // The tester writes, reads and clears each word, in a cycle each.
  stall_ += duration_of(machine_, Cycles{3 * memory.size() / sizeof(uint32_t)});
}

void BoardHardware::train(size_t link) {
  trained_ = true;
  links_.health()[link].state = LinkState::training;
  plan(machine_.link.training_time, {Event::Kind::link_training_ends, static_cast<uint32_t>(link)});
}

void BoardHardware::plan(int64_t picoseconds, Event event) {
  const sc_core::sc_time delay(static_cast<double>(picoseconds), sc_core::SC_PS);
  agenda_.emplace(sc_core::sc_time_stamp() + delay, event);
  due_.notify(delay);
}

void BoardHardware::happen(Event event) {
  switch (event.kind) {
    case Event::Kind::chip_leaves_reset: chips_[event.index]->health.ready = true; break;
    case Event::Kind::link_training_ends: {
      LinkHealth& link = links_.health()[event.index];
      if (link.state != LinkState::training) break;
      link.state = link.trainings_to_fail > 0 ? LinkState::down : LinkState::up;
      link.trainings_to_fail = std::max<int64_t>(link.trainings_to_fail - 1, 0);
    }
  }
}

void BoardHardware::do_what_is_due() {
  const sc_core::sc_time& now = sc_core::sc_time_stamp();
  while (!agenda_.empty() && agenda_.begin()->first <= now) happen(agenda_.extract(agenda_.begin()).mapped());
  if (!agenda_.empty()) due_.notify(agenda_.begin()->first - now);
}

}  // namespace ipusim::sim
