#include "tools/conformance/rig.hpp"

#include <bit>
#include <cstring>
#include <utility>

#include "spec/elf_file.hpp"
#include "support/bytes.hpp"
#include "support/embedded_file.hpp"

namespace ipusim {
std::span<const EmbeddedFile> exerciser_images();
}

namespace ipusim::conformance {
namespace {

constexpr uint32_t longest_list = 1 << 16;

}  // namespace

Rig::Rig(const Subject& subject, const ipusim_driver& driver)
    : Probe(subject.bus, subject.is_kernels), subject_(subject), driver_(driver) {
  enable();
  machine_ = read_machine();
  // The driver must find the function disabled.
  if (!is_kernels()) write(pci::Region::config, pci::command_offset, 2, 0);
  data = map(data_bytes);
  list_ = map((longest_list + 1) * sizeof(DmaDescriptor));
  staging_ = map(machine_.tile.memory);
}

void Rig::check(const Requirement& requirement) {
  try {
    requirement.check(*this);
  } catch (const Unmet& unmet) {
    const std::string rule = broken_rule();
    throw Unmet("{}{}{}{}", unmet.what(),
                waited_in_vain() ? ", after waiting for a device on which nothing more would happen" : "",
                rule.empty() ? "" : "; ", rule);
  }
  if (const std::string rule = broken_rule(); !rule.empty()) throw Unmet("{}", rule);
}

std::string Rig::broken_rule() {
  enable();
  const uint64_t broken = read(reg::broken_rules);
  if (broken == ~uint64_t{0} || (broken & ~expected_rules_) == 0) return "";
  const Enumerator rule = describe(static_cast<ProtocolRule>(std::countr_zero(broken & ~expected_rules_)));
  return fmt::format("the rule {} was broken: {}", rule.name, rule.meaning);
}

void Rig::expect_broken(ProtocolRule rule) {
  const uint64_t bit = uint64_t{1} << static_cast<int>(rule);
  expect((read(reg::broken_rules) & bit) != 0, fmt::format("BROKEN_RULES has {}", describe(rule).name));
  expected_rules_ |= bit;
}

void Rig::inject(const std::string& fault) {
  if (!subject_.inject) throw Skipped("the device takes no faults");
  // The fault goes by another way than the posted writes, which must arrive first.
  read(pci::Region::config, 0, 4);
  subject_.inject(fault);
}

void Rig::need_chips(int64_t chips) const {
  if (machine_.chips < chips) throw Skipped("it needs {} chips", chips);
}

void Rig::need_tiles(int64_t tiles) const {
  if (machine_.chip.tiles < tiles) throw Skipped("it needs {} tiles", tiles);
}

void Rig::need_streaming_memory() const {
  if (std::cmp_less(machine_.streaming_memory.size, data_bytes)) throw Skipped("it needs streaming memory");
}

ipusim_driver_status Rig::try_attach() {
  state_.resize(driver_.state_bytes / sizeof(std::max_align_t) + 1);
  std::memset(state_.data(), 0, std::span(state_).size_bytes());
  return driver_.attach(self(), &driver_bus());
}

ipusim_driver_status Rig::try_mailbox(MailboxCommand command, uint32_t first, uint32_t second, uint64_t timeout) {
  reply = {};
  return given(driver_.mailbox, "mailbox")(self(), static_cast<uint32_t>(command), first, second, timeout, &reply);
}

std::span<const uint64_t> Rig::mailbox(MailboxCommand command, uint32_t first, uint32_t second) {
  expect("mailbox", try_mailbox(command, first, second));
  expect("its status", reply.status, MailboxStatus::done);
  return reply.results;
}

void Rig::place(std::span<const DmaDescriptor> list) const { copy_bytes(std::as_bytes(list), list_.bytes); }

uint32_t Rig::place_endless_list() {
  const auto tiles = static_cast<uint16_t>(std::min<int64_t>(machine_.chip.tiles, 16));
  place(std::vector(longest_list, DmaDescriptor{staging_.address, isa::memory_base, staging_.bytes.size(),
                                                DmaKind::to_tiles, 0, 0, tiles}));
  return longest_list;
}

ipusim_driver_status Rig::try_transfer(const std::vector<DmaDescriptor>& list) {
  place(list);
  return try_transfer(list_.address, list.size());
}

void Rig::poke(TilePlace tile, uint32_t address, uint32_t value) {
  std::memcpy(staging_.bytes.data(), &value, sizeof(value));
  transfer({{staging_.address, address, sizeof(value), DmaKind::to_tiles, static_cast<uint16_t>(tile.chip.value),
             static_cast<uint16_t>(tile.tile.value), 1}});
}

uint32_t Rig::peek(TilePlace tile, uint32_t address) {
  // Not what the last poke left there.
  uint32_t value = 0xbad0bad0;
  std::memcpy(staging_.bytes.data(), &value, sizeof(value));
  transfer({{staging_.address, address, sizeof(value), DmaKind::from_tile, static_cast<uint16_t>(tile.chip.value),
             static_cast<uint16_t>(tile.tile.value), 1}});
  std::memcpy(&value, staging_.bytes.data(), sizeof(value));
  return value;
}

Notes Rig::notes_of(TilePlace tile) {
  return {peek(tile, notes_address + offsetof(Notes, tasks)), peek(tile, notes_address + offsetof(Notes, last_word)),
          peek(tile, notes_address + offsetof(Notes, received))};
}

void Rig::load(uint32_t chips, uint32_t tiles) {
  need_chips(chips);
  need_tiles(tiles);
  const ElfFile program = ElfFile::parse(std::string(exerciser_images().front().content), "the exerciser");
  const ElfFile::Segment& code = program.segments.front();
  copy_bytes(code.content.bytes(), staging_.bytes);
  std::vector<DmaDescriptor> list;
  for (uint32_t chip = 0; chip < chips; ++chip)
    list.push_back({staging_.address, code.address.value, code.content.size(), DmaKind::to_tiles,
                    static_cast<uint16_t>(chip), 0, static_cast<uint16_t>(tiles)});
  transfer(list);
  chips_ = chips;
  tiles_ = tiles;
  entry_ = program.entry.value;
}

void Rig::boot(uint32_t chips, uint32_t tiles) {
  attach();
  load(chips, tiles);
  start(word_for(Task::nothing));
  wait_for(DeviceState::at_host_sync);
}

void Rig::start(uint32_t word, uint64_t limit) {
  expect("start", given(driver_.start, "start")(self(), chips_, tiles_, entry_, word, limit));
}

void Rig::wait_for(uint64_t events) {
  for (uint64_t reported = 0; (reported & events) == 0;) expect("wait", try_wait(reported));
}

void Rig::wait_for(DeviceState state) {
  wait_for(reg::interrupts_state);
  expect_state(state);
}

void Rig::run(uint32_t word, DeviceState state) {
  release(word);
  wait_for(state);
}

void Rig::expect_state(DeviceState state) {
  uint64_t actual = 0;
  expect("state", given(driver_.state, "state")(self(), &actual));
  expect("the state", actual, state);
}

ipusim_fault Rig::expect_fault(FaultCause cause) {
  expect_state(DeviceState::faulted);
  ipusim_fault fault{};
  expect("fault", given(driver_.fault, "fault")(self(), &fault));
  expect("the fault's cause", fault.cause, cause);
  return fault;
}

void Rig::expect_working(uint32_t chips) {
  constexpr uint32_t operand = 0xc0de;
  expect_state(DeviceState::idle);
  expect_register(reg::fault_cause, FaultCause::none);
  load(chips, std::min<uint32_t>(machine_.chip.tiles, 2));
  const uint32_t word = word_for(chips > 1 ? Task::cross_link : Task::nothing, operand);
  start(word);
  wait_for(DeviceState::at_host_sync);
  const Notes notes = notes_of({ChipId{chips > 1}, {}});
  expect("the word that the tile got", notes.last_word, word);
  if (chips > 1) expect("the word that crossed the link", notes.received, operand);
}

}  // namespace ipusim::conformance
