#include "runtime/device/fault_report.hpp"

#include <cxxabi.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "runtime/executable/debug_info.hpp"
#include "spec/check_finding.hpp"
#include "spec/isa/extension.hpp"
#include "spec/program_abi.hpp"
#include "support/error.hpp"

namespace ipusim {
namespace {

std::string function_at(TileAddress pc, std::span<const Symbol> symbols) {
  for (const Symbol& symbol : symbols) {
    if (pc.value - symbol.address.value >= symbol.bytes) continue;
    if (constexpr std::string_view user = "ipusim_vertex_"; symbol.name.starts_with(user))
      return " in " + symbol.name.substr(user.size());
    if (!symbol.name.starts_with("_Z")) return " in " + symbol.name;
    const std::unique_ptr<char, void (*)(void*)> plain(
        ::abi::__cxa_demangle(symbol.name.c_str(), nullptr, nullptr, nullptr), std::free);
    // The name alone: the parameters and the scopes before it only bury the cause.
    const std::string_view whole = plain ? plain.get() : symbol.name.c_str();
    const std::string_view scoped = whole.substr(0, whole.rfind('('));
    // A vertex's `compute` is known only by its struct.
    const size_t own_part = scoped.ends_with("::compute") ? scoped.rfind("::") : scoped.size();
    return fmt::format(" in {}", scoped.substr(scoped.substr(0, own_part).rfind(':') + 1));
  }
  return "";
}

std::string describe_context(uint32_t context) {
  return context == 0 ? "supervisor" : fmt::format("worker {}", context - 1);
}

std::string describe_pc(TileAddress pc, const FaultNames& names, bool with_line) {
  std::string line = with_line || names.executable != nullptr ? source_line(names.elf, pc) : "";
  // The lines of a user's own codelets are always of interest.
  if (!with_line && line.find("firmware/") != std::string::npos) line.clear();
  return fmt::format("pc {:#x}{}{}", pc.value, function_at(pc, names.symbols), line.empty() ? "" : " (" + line + ")");
}

std::string describe_finding(const Fault& fault, const FaultNames& names) {
  using enum CheckFinding::Kind;
  const CheckFinding finding = CheckFinding::of(fault.detail);
  const std::string access = fmt::format("it {} {:#x}", finding.is_write ? "writes" : "reads", fault.value);
  const bool has_other = finding.other != CheckFinding::nobody;
  switch (finding.kind) {
    case race:
      return fmt::format("a race: {}, which {} {} at {}, with no join between them", access,
                         describe_context(finding.other), finding.other_is_write ? "writes" : "reads",
                         describe_pc(TileAddress{finding.place}, names, true));
    case unwritten_read: return access + ", which was never written";
    case stack_overflow:
      return fmt::format("a stack overflow: sp is {:#x}, which is {} bytes into {}", fault.value,
                         finding.place - fault.value,
                         has_other ? "the stack of " + describe_context(finding.other) : "the program's data");
    case outside_fields:
      return fmt::format("{}, outside the codelet's fields{}", access,
                         has_other ? fmt::format(": it would be element {} of field {}",
                                                 static_cast<int32_t>(finding.place), finding.other)
                                   : "");
  }
  return access + " wrongly";
}

std::string fault_text(Device& device) {
  std::array<char, pci::fault_text_bytes> text{};
  device.check(device.driver().fault_text(std::as_writable_bytes(std::span(text))));
  return {text.begin(), std::ranges::find(text, '\0')};
}

std::string describe_abort(const Fault& fault, const Executable* executable) {
  if (executable != nullptr) {
    const uint64_t label = fault.detail >> 8;
    switch (static_cast<abi::AbortReason>(fault.detail & 0xff)) {
      case abi::AbortReason::bad_image: return "the tile's image is not one that its firmware knows";
      case abi::AbortReason::bad_program: return fmt::format("unknown program or command {:#x}", fault.value);
      case abi::AbortReason::misfit_operands: return "the shapes or strides of the operands do not fit";
      case abi::AbortReason::index_out_of_range:
        if (label >= executable->labels.size()) break;
        return fmt::format("index {} is out of range in {}", static_cast<int32_t>(fault.value),
                           executable->labels[label]);
    }
  }
  return fmt::format("aborted with reason {} and value {}", fault.detail, fault.value);
}

std::string describe_deadlock(const Fault& fault) {
  std::vector<int> chips;
  for (uint64_t bits = fault.detail; bits != 0; bits &= bits - 1) chips.push_back(std::countr_zero(bits));
  const std::string where =
      chips.empty() ? "" : fmt::format(" of chip{} {}", chips.size() > 1 ? "s" : "", fmt::join(chips, ", "));
  return fmt::format("a sync cannot complete: {} tile{}{} wait{} for this tile, which has ended or is at another sync",
                     fault.value, fault.value == 1 ? "" : "s", where, fault.value == 1 ? "s" : "");
}

std::string describe_row(const Fault& fault, const Executable* executable) {
  const bool named = executable != nullptr && fault.detail < executable->remote_buffers.size();
  const std::string buffer =
      named ? fmt::format("'{}'", executable->remote_buffers[fault.detail].name) : std::to_string(fault.detail);
  const auto row = static_cast<int64_t>(fault.value);
  if (fault.cause == FaultCause::unwritten_row)
    return fmt::format("row {} of remote buffer {} is read before it was written", row, buffer);
  return fmt::format("remote buffer {} has no row {}{}", buffer, row,
                     named ? fmt::format(": it has {} rows", executable->remote_buffers[fault.detail].repeats) : "");
}

/// Names the operation whose label is the fault's detail, if there is one.
std::string in_operation(const Fault& fault, const Executable* executable) {
  const bool named = executable != nullptr && fault.detail > 0 && fault.detail < executable->labels.size();
  return named ? fmt::format(" in '{}'", executable->labels[fault.detail]) : "";
}

std::string describe_float_exception(const Fault& fault, const Executable* executable) {
  const char* kind = (fault.value & isa::float_invalid) != 0            ? "invalid operation"
                     : (fault.value & isa::float_division_by_zero) != 0 ? "division by zero"
                                                                        : "overflow";
  return fmt::format("floating-point {}{}", kind, in_operation(fault, executable));
}

std::string describe_cause(const Fault& fault, const Machine& machine, const Executable* executable) {
  const uint64_t value = fault.value;
  const std::string memory =
      fmt::format("tile memory is {:#x} to {:#x}", isa::memory_base, isa::memory_base + machine.tile.memory - 1);
  switch (fault.cause) {
    case FaultCause::illegal_instruction: return fmt::format("illegal instruction {:#010x}", value);
    case FaultCause::bad_fetch: return fmt::format("jump to the bad or misaligned address {:#x} ({})", value, memory);
    case FaultCause::bad_load: return fmt::format("load from the bad address {:#x} ({})", value, memory);
    case FaultCause::bad_store: return fmt::format("store to the bad address {:#x} ({})", value, memory);
    case FaultCause::breakpoint: return "breakpoint (ebreak)";
    case FaultCause::bad_system_call:
      return fmt::format("unknown ecall {}; tiles have write (64) and exit (93)", value);
    case FaultCause::wrong_context: return fmt::format("the instruction {:#010x} is not for this context", value);
    case FaultCause::bad_operation: return fmt::format("malformed operation or worker count ({:#x})", value);
    case FaultCause::aborted: return describe_abort(fault, executable);
    case FaultCause::cycle_limit:
      return fmt::format("did not finish within the limit of {} cycles; is it an endless loop?", value);
    case FaultCause::bad_descriptor: return fmt::format("malformed exchange descriptor at {:#x}", value);
    case FaultCause::unmatched_receive:
      return fmt::format("it receives send {} of tile {}, but there is no such send of that size", fault.detail, value);
    case FaultCause::exchange_deadlock:
      return fmt::format("the exchange cannot complete: it waits for tile {}, and the lists disagree on the order",
                         value);
    case FaultCause::sync_deadlock: return describe_deadlock(fault);
    case FaultCause::bad_sync_group:
      return fmt::format("the sync group {:#x} leaves out this chip, or has one that is not active", value);
    case FaultCause::bad_link_message:
      return fmt::format(
          "its message {} to or from tile {}:{} is outside the sync group, repeated, or has no match of that size",
          fault.detail, value >> 16, value & 0xffff);
    case FaultCause::bad_row:
    case FaultCause::unwritten_row: return describe_row(fault, executable);
    case FaultCause::float_exception: return describe_float_exception(fault, executable);
    case FaultCause::integer_overflow:
      return fmt::format("int64 arithmetic overflowed 32 bits{}; the device's integers have 32",
                         in_operation(fault, executable));
    case FaultCause::zero_divisor: return "integer division by zero" + in_operation(fault, executable);
    case FaultCause::unknown_value:
      return fmt::format("it needs the value at {:#x}, which a timing-only run does not compute; use a full run",
                         value);
    case FaultCause::bad_stream: return fmt::format("stream {} does not exist, or has no byte {}", value, fault.detail);
    default: return fmt::format("unknown fault {}", static_cast<int>(fault.cause));
  }
}

/// Throws unless the fault is the program's own.
void throw_if_hardware(Device& device, const Fault& fault, const FaultNames& names) {
  const std::string tile = fmt::format("tile {}:{}", fault.chip.value, fault.tile.value);
  const auto needing_a_chip_reset = [&](const std::string& message) {
    uint64_t links = 0;
    device.check(device.driver().links_down(links));
    return RecoverableError(links == 0 ? RecoveryAction::ipu_reset : RecoveryAction::partition_reset, message);
  };
  switch (fault.cause) {
    case FaultCause::bad_dma:
      throw needing_a_chip_reset(fmt::format("DMA outside mapped host memory, at {:#x}", fault.value));
    case FaultCause::bad_command: {
      auto rule = ProtocolRule::none;
      device.check(device.driver().broken_rule(rule));
      throw needing_a_chip_reset(fmt::format("the device refused a write to register {:#x}, by its rule {}: {}",
                                             fault.value, describe(rule).name, describe(rule).meaning));
    }
    case FaultCause::parity_error:
      throw needing_a_chip_reset(fmt::format("{} has a parity error at address {:#x}", tile, fault.value));
    case FaultCause::tile_hung:
      throw needing_a_chip_reset(
          fmt::format("{} has hung at pc {:#x}{}", tile, fault.pc.value, function_at(fault.pc, names.symbols)));
    case FaultCause::host_link_error:
      throw needing_a_chip_reset(fmt::format("the host link failed an access to address {:#x}", fault.value));
    case FaultCause::rtl_error: throw needing_a_chip_reset(fault_text(device));
    case FaultCause::bad_checkpoint: throw CheckpointRefused("{}", fault_text(device));
    case FaultCause::link_down:
      if (device.share().ranks > 1) throw ApplicationError("rank {} has stopped its run", fault.value);
      throw RecoverableError(RecoveryAction::link_reset,
                             fmt::format("the link from chip {} to chip {} is down", fault.chip.value, fault.value));
    case FaultCause::bad_cell:
      throw UnrecoverableError("{} has a bad memory cell at address {:#x}; 'ipusim memtest' finds any others", tile,
                               fault.value);
    default: return;
  }
}

}  // namespace

void throw_fault(Device& device, const FaultNames& names) {
  Fault fault;
  device.check(device.driver().fault(fault));
  throw_if_hardware(device, fault, names);
  if (fault.cause == FaultCause::aborted && names.executable != nullptr &&
      fault.detail == static_cast<uint32_t>(abi::AbortReason::misfit_operands))
    fault.pc.value = static_cast<uint32_t>(fault.value) - sizeof(uint32_t);
  const bool is_finding = fault.cause == FaultCause::check_failed;
  throw ApplicationError(
      "tile {}:{}, {}, {}: {}", fault.chip.value, fault.tile.value, describe_context(fault.context),
      describe_pc(fault.pc, names, is_finding),
      is_finding ? describe_finding(fault, names) : describe_cause(fault, device.machine(), names.executable));
}

}  // namespace ipusim
