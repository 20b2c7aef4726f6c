#include "sim/host_link/traffic_log.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "sim/host_link/register_words.hpp"

namespace ipusim::sim {
namespace {

std::string meaning_of(const Register& reg, uint64_t value) {
  if (reg.offset == reg::state.offset) return describe(static_cast<DeviceState>(value)).name;
  if (reg.offset == reg::fault_cause.offset) return describe(static_cast<FaultCause>(value)).name;
  if (reg.offset == reg::mailbox_status.offset) return describe(static_cast<MailboxStatus>(value)).name;
  if (reg.offset == reg::broken_rule.offset) return describe(static_cast<ProtocolRule>(value)).name;
  std::vector<std::string_view> names;
  for (const Flag& flag : reg::flags) {
    if (flag.offset == reg.offset && (value & flag.mask) != 0) names.emplace_back(flag.name);
  }
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace

void TrafficLog::access(pci::Region region, uint64_t offset, std::span<const std::byte> data, bool write) {
  if (!file_) return;
  const char* kind = write ? "write" : "read";
  if (region != pci::Region::registers) {
    const std::string place =
        region == pci::Region::config ? "config" : fmt::format("BAR {}", static_cast<int>(region));
    uint64_t value = 0;
    if (data.size() > sizeof(value)) return note(kind, "{} at {:#x}, {} bytes", place, offset, data.size());
    std::ranges::copy(data, reinterpret_cast<std::byte*>(&value));
    return note(kind, "{} at {:#x} = {:#0{}x}", place, offset, value, 2 + 2 * data.size());
  }
  for_each_register(offset, data, [&](const RegisterWord& word) {
    if (word.reg == nullptr) return note(kind, "no register at {:#x}", word.offset);
    const char* half = word.offset == word.reg->offset ? ".low" : ".high";
    const std::string meaning = meaning_of(*word.reg, word.bits);
    note(kind, "{}{} = {:#x}{}", word.reg->name, word.bytes < 8 ? half : "", word.bits >> 8 * (word.offset % 8),
         meaning.empty() ? "" : fmt::format(" ({})", meaning));
  });
}

void TrafficLog::descriptor(const DmaDescriptor& descriptor) {
  constexpr std::array kinds = {"to_tiles",       "from_tile",  "from_console",    "to_remote",    "from_remote",
                                "discard_remote", "from_trace", "from_checkpoint", "to_checkpoint"};
  const auto kind = static_cast<size_t>(descriptor.kind);
  note("dma", "{} bytes={} host={:#x} device={:#x} chip={} tile={} tiles={}",
       kind < kinds.size() ? kinds[kind] : "unknown", descriptor.bytes, descriptor.host_address,
       descriptor.device_address, descriptor.chip, descriptor.tile, descriptor.tile_count);
}

void TrafficLog::line(std::string_view kind, const std::string& text) {
  file_.write(fmt::format("{:>12} {:<9} {}\n", clock_.now().value, kind, text));
  file_.flush();
}

}  // namespace ipusim::sim
