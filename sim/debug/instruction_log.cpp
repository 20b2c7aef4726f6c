#include "sim/debug/instruction_log.hpp"

#include <filesystem>

#include "sim/core/architecture/disassembler.hpp"

namespace ipusim::sim {
namespace {

std::string path_in(const std::string& folder, TilePlace place) {
  std::error_code reported_by_opening;
  std::filesystem::create_directories(folder, reported_by_opening);
  return fmt::format("{}/tile-{}-{}.log", folder, place.chip.value, place.tile.value);
}

}  // namespace

InstructionLog::InstructionLog(const std::string& folder, TilePlace place, const std::array<int64_t, 2>& window)
    : file_(path_in(folder, place)), first_(window[0]), last_(window[1]) {}

void InstructionLog::executed(const Step& step, const Context& state) {
  if (step.time < first_ || step.time > last_) return;
  const Disassembly code = disassemble(step.word, step.pc);
  const uint32_t rd = step.instruction.rd;
  std::string effects;
  if (code.result == Disassembly::Result::real) effects = fmt::format(" f{}={:#x}", rd, state.f[rd]);
  if (code.result == Disassembly::Result::integer && rd != discard_register)
    effects = fmt::format(" x{}={:#x}", rd, state.x[rd]);
  for (const MemoryAccess& access : step.accesses)
    effects += fmt::format(" {}={:#x}+{}", access.write ? "write" : "read", access.address, access.bytes);
  const Op op = step.instruction.op;
  if (const bool is_float = op == Op::fsw || op == Op::fsh; is_float || (op >= Op::sb && op <= Op::sw)) {
    const uint32_t value = is_float ? state.f[step.instruction.rs2] : state.x[step.instruction.rs2];
    effects += fmt::format(" stored={:#x}", value & ~0U >> (32 - 8 * step.accesses.front().bytes));
  }
  constexpr int code_width = 28;
  file_.write(fmt::format("{:>10} {:<3} {:08x} {:08x}  {:<{}}{}\n", step.time.value,
                          step.context == 0 ? "s" : fmt::format("w{}", step.context - 1), step.pc, step.word, code.text,
                          effects.empty() ? 0 : code_width, effects));
}

}  // namespace ipusim::sim
