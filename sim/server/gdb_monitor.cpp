#include "sim/server/gdb_monitor.hpp"

#include <fmt/format.h>

#include <charconv>
#include <iterator>
#include <sstream>

#include "sim/core/architecture/disassembler.hpp"

namespace ipusim::sim::gdb {
namespace {

constexpr std::string_view help =
    "monitor cycle                           Show the cycle of the next instruction, counted from the start\n"
    "monitor stop-at CYCLE                   Have the next continue or reverse-continue stop at that cycle\n"
    "monitor disassemble [ADDRESS [COUNT]]   List instructions, with the tile's own by name\n";

/// In decimal, or after 0x in hexadecimal.
std::optional<int64_t> number_of(std::string_view text) {
  const bool is_hex = text.starts_with("0x");
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin() + (is_hex ? 2 : 0), text.end(), number, is_hex ? 16 : 10);
  return error == std::errc() && end == text.end() && number >= 0 ? std::optional(number) : std::nullopt;
}

std::string listing(const TileMemory& memory, int64_t address, int64_t count) {
  constexpr int64_t most_lines = 100;
  if (address % 4 != 0 || address >> 32 != 0 || !memory.contains(address, 4))
    return fmt::format("No instruction is at {:#x}.\n", address);
  std::string text;
  for (count = std::min(count, most_lines); count > 0 && memory.contains(address, 4); --count, address += 4) {
    uint32_t word = 0;
    std::memcpy(&word, memory.readable(Extent{address, address + 4}.range()), sizeof(word));
    text += fmt::format("{:#x}:  {}\n", address, disassemble(word, static_cast<uint32_t>(address)).text);
  }
  return text;
}

}  // namespace

std::string run_monitor_command(TileDebugger& debugger, std::string_view line) {
  std::istringstream words{std::string(line)};
  std::string command;
  words >> command;
  std::vector<int64_t> numbers;
  for (std::string word; words >> word;) {
    const std::optional<int64_t> number = number_of(word);
    if (!number) return fmt::format("'{}' is no whole number.\n", word);
    numbers.push_back(*number);
  }
  DebuggableCore& core = debugger.shown();
  if (command == "cycle" && numbers.empty()) return fmt::format("{}\n", core.context_clock().value);
  if (command == "stop-at" && numbers.size() == 1) {
    debugger.points.cycle = Cycles{numbers[0]};
    return fmt::format("It will stop at cycle {}.\n", numbers[0]);
  }
  if (command == "disassemble" && numbers.size() <= 2) {
    constexpr int64_t usual_count = 8;
    return listing(core.memory(), numbers.empty() ? core.locate({}).pc.value : numbers[0],
                   numbers.size() == 2 ? numbers[1] : usual_count);
  }
  return std::string(help);
}

}  // namespace ipusim::sim::gdb
