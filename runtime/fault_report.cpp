#include "runtime/fault_report.hpp"

#include <cxxabi.h>

#include "spec/error.hpp"
#include "spec/isa/extension.hpp"
#include "spec/program_abi.hpp"

namespace ipusim {
namespace {

std::string function_at(TileAddress pc, std::span<const Symbol> symbols) {
  for (const Symbol& symbol : symbols) {
    if (pc.value - symbol.address.value >= symbol.bytes) continue;
    if (!symbol.name.starts_with("_Z")) return " in " + symbol.name;
    const std::unique_ptr<char, void (*)(void*)> plain(
        ::abi::__cxa_demangle(symbol.name.c_str(), nullptr, nullptr, nullptr), std::free);
    return " in " + (plain ? plain.get() : symbol.name);
  }
  return "";
}

std::string describe_abort(const Fault& fault, const Executable* executable) {
  if (executable != nullptr) {
    const uint64_t label = fault.detail >> 8;
    switch (static_cast<abi::AbortReason>(fault.detail & 0xff)) {
      case abi::AbortReason::bad_image: return "the tile's image is not one that its firmware knows";
      case abi::AbortReason::bad_program: return fmt::format("unknown program or command {:#x}", fault.value);
      case abi::AbortReason::index_out_of_range:
        if (label >= executable->labels.size()) break;
        return fmt::format("index {} is out of range in {}", static_cast<int32_t>(fault.value),
                           executable->labels[label]);
    }
  }
  return fmt::format("aborted with reason {} and value {}", fault.detail, fault.value);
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
    case FaultCause::sync_deadlock:
      return fmt::format(
          "a sync cannot complete: {} wait{} for this tile, which has exited or is at another kind of sync",
          value == 1 ? "1 tile" : fmt::format("{} tiles", value), value == 1 ? "s" : "");
    case FaultCause::bad_stream: return fmt::format("stream {} does not exist, or has no byte {}", value, fault.detail);
    default: return fmt::format("unknown fault {}", static_cast<int>(fault.cause));
  }
}

}  // namespace

void throw_fault(Device& device, const FaultNames& names) {
  Fault fault;
  device.check(device.driver().fault(fault));
  if (fault.cause == FaultCause::bad_dma) {
    throw RecoverableError(RecoveryAction::ipu_reset,
                           fmt::format("DMA outside mapped host memory, at {:#x}", fault.value));
  }
  if (fault.cause == FaultCause::bad_command) {
    throw RecoverableError(RecoveryAction::ipu_reset,
                           fmt::format("the device refused a write to register {:#x}", fault.value));
  }
  throw ApplicationError("tile {}:{}, {}, pc {:#x}{}: {}", fault.chip.value, fault.tile.value,
                         fault.context == 0 ? "supervisor" : fmt::format("worker {}", fault.context - 1),
                         fault.pc.value, function_at(fault.pc, names.symbols),
                         describe_cause(fault, device.machine(), names.executable));
}

}  // namespace ipusim
