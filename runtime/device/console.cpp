#include "runtime/device/console.hpp"

#include <fmt/args.h>
#include <fmt/printf.h>

#include <bit>
#include <cstring>

#include "spec/console_records.hpp"
#include "spec/program_abi.hpp"

namespace ipusim {

void drain_consoles(Device& device, DmaQueue& dma, uint32_t most, const ConsoleReader& reader) {
  for (uint32_t turn = 0; turn < most; ++turn) {
    driver::PendingConsole console;
    device.check(device.driver().pending_console(console));
    if (console.bytes == 0) return;
    std::string records;
    dma.read({DmaKind::from_console, console.chip, console.tile}, console.bytes, [&](std::span<const std::byte> bytes) {
      records.assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    });
    dma.flush();
    for_each_console_record(records, [&](uint32_t file, std::string_view text) {
      reader(console.chip, console.tile, static_cast<int>(file), text);
    });
  }
}

std::string format_print(std::string_view record) {
  if (!record.starts_with('\0')) return std::string(record);
  const auto take = [&](size_t bytes, size_t skipped) {
    const std::string_view part = record.substr(0, bytes);
    record.remove_prefix(std::min(part.size() + skipped, record.size()));
    return part;
  };
  take(1, 0);
  const std::string_view format = take(record.find('\0'), 1);
  fmt::dynamic_format_arg_store<fmt::printf_context> arguments;
  while (!record.empty()) {
    const auto tag = static_cast<abi::PrintTag>(take(1, 0)[0]);
    uint64_t bits = 0;
    if (tag == abi::PrintTag::text) {
      arguments.push_back(std::string(take(record.find('\0'), 1)));
    } else if (take(sizeof(bits), 0).copy(reinterpret_cast<char*>(&bits), sizeof(bits)) < sizeof(bits)) {
      break;
    } else if (tag == abi::PrintTag::real) {
      arguments.push_back(double{std::bit_cast<float>(static_cast<uint32_t>(bits))});
    } else if (tag == abi::PrintTag::natural) {
      arguments.push_back(bits);
    } else if (const auto value = static_cast<int64_t>(bits); value == static_cast<int32_t>(value)) {
      arguments.push_back(static_cast<int32_t>(value));
    } else {
      arguments.push_back(value);
    }
  }
  try {
    return fmt::vsprintf(fmt::string_view(format), fmt::printf_args(arguments));
  } catch (const fmt::format_error& error) {
    return fmt::format("printf: {} (a call may take 256 bytes) in: {}\n", error.what(), format);
  }
}

}  // namespace ipusim
