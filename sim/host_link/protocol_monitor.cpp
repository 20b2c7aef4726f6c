#include "sim/host_link/protocol_monitor.hpp"

#include "sim/host_link/register_words.hpp"

namespace ipusim::sim {

void ProtocolMonitor::observe(pci::Region region, uint64_t offset, std::span<const std::byte> data, bool write) {
  log.access(region, offset, data, write);
  if (region != pci::Region::config && !config_.memory_space())
    broke(ProtocolRule::enable_memory_space, "BAR {} was used with the bit clear, or in D3hot",
          static_cast<int>(region));
  if (region == pci::Region::registers) check_registers(offset, data, write);
}

void ProtocolMonitor::check_registers(uint64_t offset, std::span<const std::byte> data, bool write) {
  if (offset % 4 != 0 || data.size() % 4 != 0)
    return broke(ProtocolRule::align_accesses, "an access of {} bytes at {:#x}", data.size(), offset);
  for_each_register(offset, data, [&](const RegisterWord& word) {
    if (word.reg == nullptr) return broke(ProtocolRule::access_known_registers, "an access at {:#x}", word.offset);
    const Register& reg = *word.reg;
    if (reg.access == (write ? RegisterAccess::read_only : RegisterAccess::write_only))
      return broke(ProtocolRule::respect_access_kinds, "{} was {}", reg.name, write ? "written" : "read");
    if (write && (word.bits & ~reg.mask) != 0)
      broke(ProtocolRule::keep_reserved_bits_zero, "{:#x} was written to {}", word.bits, reg.name);
    if (reg.offset == reg::interrupts.offset) track_interrupts(word.bits, write);
  });
}

void ProtocolMonitor::note_raised(uint64_t interrupts) {
  unread_ |= interrupts & ~pending_;
  pending_ |= interrupts;
}

void ProtocolMonitor::track_interrupts(uint64_t bits, bool write) {
  if (write && (bits & unread_) != 0)
    broke(ProtocolRule::acknowledge_what_was_read, "the bits {:#x} were cleared unread", bits & unread_);
  unread_ &= ~bits;
  if (write) pending_ &= ~bits;
}

void ProtocolMonitor::record(ProtocolRule rule, const std::string& what) {
  const std::string text = fmt::format("{}: {}. {}", describe(rule).name, what, describe(rule).meaning);
  log.note("BROKEN", "{}", text);
  const uint64_t bit = uint64_t{1} << static_cast<int>(rule);
  if ((all_ & bit) == 0 && on_notice) on_notice("the driver broke the rule " + text);
  last_ = rule;
  all_ |= bit;
}

void ProtocolMonitor::reset() {
  last_ = ProtocolRule::none;
  all_ = 0;
  note_clear();
}

}  // namespace ipusim::sim
