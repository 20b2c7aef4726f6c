// Generated from spec/registers/ipu.rdl by tools/scripts/generate_registers.py. Do not edit.
// clang-format off
#pragma once

#include <array>
#include <cstdint>

namespace ipusim {

enum class DeviceState : uint8_t {
  idle = 0,  ///< No tile runs: the state after a reset.
  running = 1,  ///< Tiles run, or wait for a stream or for their console to be read.
  at_host_sync = 2,  ///< Every active tile waits for the host to release it.
  halted = 3,  ///< Every active tile has exited.
  faulted = 4,  ///< The FAULT registers say why. Only a stop or a clear leaves this state.
  drained = 5,  ///< A drain has brought every chip to rest. Only a stop or a clear leaves this state.
};

enum class FaultCause : uint8_t {
  none = 0,  ///< No fault.
  illegal_instruction = 1,  ///< VALUE is the instruction.
  bad_fetch = 2,  ///< A jump left tile memory or is misaligned. VALUE is its target.
  bad_load = 3,  ///< VALUE is the address.
  bad_store = 4,  ///< VALUE is the address.
  breakpoint = 5,  ///< An ebreak.
  bad_system_call = 6,  ///< VALUE is the call's number.
  wrong_context = 7,  ///< The instruction, VALUE, belongs to the other kind of context.
  bad_operation = 8,  ///< A malformed vector or matrix operation or worker count. VALUE is its address, or the count.
  aborted = 9,  ///< An abort instruction. DETAIL is its reason and VALUE its value.
  cycle_limit = 10,  ///< The run passed CYCLE_LIMIT, which is in VALUE.
  bad_descriptor = 11,  ///< A malformed exchange descriptor. VALUE is its address.
  unmatched_receive = 12,  ///< Tile VALUE has no send number DETAIL of the size that this tile receives.
  exchange_deadlock = 13,  ///< The tiles' lists disagree on the order of messages. This one waits for tile VALUE.
  sync_deadlock = 14,  ///< This tile has exited, or is at another kind of sync, and VALUE tiles wait for it. If they are on other chips, DETAIL has a bit for each.
  bad_stream = 15,  ///< Stream VALUE does not exist, or its items end before offset DETAIL.
  bad_dma = 16,  ///< DMA left mapped host memory at address VALUE, or bus mastering is off.
  bad_command = 17,  ///< The register at offset VALUE was written in the wrong state or with wrong operands.
  bad_sync_group = 18,  ///< The group, VALUE, leaves out this chip or has one that is not active.
  bad_link_message = 19,  ///< The message to or from tile VALUE with tag DETAIL is outside the sync group, repeated or unmatched.
  bad_row = 20,  ///< Remote buffer DETAIL does not exist, or has no such part of row VALUE.
  unwritten_row = 21,  ///< Row VALUE of remote buffer DETAIL was read before it was written. For DMA, VALUE is the address.
  float_exception = 22,  ///< VALUE has the exceptions, as bits of fflags, and DETAIL the label in the float_traps register.
};

enum class RegisterAccess { read_only, read_write, write_only, write_one_to_clear };

/// Registers are 64 bits wide. `mask` has the bits that exist.
struct Register {
  const char* name;
  uint32_t offset;
  RegisterAccess access;
  uint64_t reset;
  uint64_t mask;
};

namespace reg {

/// Identifies the device.
inline constexpr Register id{"ID", 0x0, RegisterAccess::read_only, 0x4d4953555049, 0xffffffffffffffff};
/// Version of this register map.
inline constexpr Register version{"VERSION", 0x8, RegisterAccess::read_only, 0x1, 0xffffffffffffffff};
/// Length of the machine's description, which BAR 2 holds as YAML.
inline constexpr Register description_bytes{"DESCRIPTION_BYTES", 0x10, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Cycles since the device was switched on.
inline constexpr Register clock{"CLOCK", 0x18, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Raises the alarm interrupt this many cycles after the write, unless a DMA list ends first. 0 cancels.
inline constexpr Register alarm{"ALARM", 0x20, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Pending interrupts.
inline constexpr Register interrupts{"INTERRUPTS", 0x40, RegisterAccess::write_one_to_clear, 0x0, 0x3f};
constexpr uint64_t interrupts_state = 0x1;
constexpr uint64_t interrupts_dma = 0x2;
constexpr uint64_t interrupts_stream = 0x4;
constexpr uint64_t interrupts_console = 0x8;
constexpr uint64_t interrupts_alarm = 0x10;
constexpr uint64_t interrupts_dma_error = 0x20;
/// The bits of INTERRUPTS that signal MSI-X vector 0.
inline constexpr Register interrupt_enable{"INTERRUPT_ENABLE", 0x48, RegisterAccess::read_write, 0x0, 0x3f};
/// Commands.
inline constexpr Register control{"CONTROL", 0x80, RegisterAccess::write_only, 0x0, 0x3f};
constexpr uint64_t control_clear = 0x1;
constexpr uint64_t control_start = 0x2;
constexpr uint64_t control_stop = 0x4;
constexpr uint64_t control_discard = 0x8;
constexpr uint64_t control_drain = 0x10;
constexpr uint64_t control_give_up = 0x20;
/// What the tiles are doing.
inline constexpr Register state{"STATE", 0x88, RegisterAccess::read_only, 0x0, 0xff};
/// How many chips, from chip 0, a start applies to.
inline constexpr Register active_chips{"ACTIVE_CHIPS", 0x90, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// How many tiles of each, from tile 0. Only they take part in syncs.
inline constexpr Register active_tiles{"ACTIVE_TILES", 0x98, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Address of the first instruction.
inline constexpr Register entry{"ENTRY", 0xa0, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Given to the tiles, in a control register, at a start or a release.
inline constexpr Register host_word{"HOST_WORD", 0xa8, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Cycles that a run may take before it faults. 0 is no limit.
inline constexpr Register cycle_limit{"CYCLE_LIMIT", 0xb0, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// At a host sync: begins a run that passes this many host syncs, this one included.
inline constexpr Register sync_release{"SYNC_RELEASE", 0xb8, RegisterAccess::write_only, 0x0, 0xffffffffffffffff};
/// Host address of an array of DMA descriptors.
inline constexpr Register dma_list{"DMA_LIST", 0x100, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Runs this many descriptors of the list, at most 65,536.
inline constexpr Register dma_start{"DMA_START", 0x108, RegisterAccess::write_only, 0x0, 0xffffffffffffffff};
/// DMA_START sets ALARM to this, in the same instant.
inline constexpr Register dma_timeout{"DMA_TIMEOUT", 0x110, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Host address of the stream rings: STREAM_COUNT for chip 0, then for chip 1, and so on.
inline constexpr Register stream_table{"STREAM_TABLE", 0x140, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Streams of each chip, at most 65,536.
inline constexpr Register stream_count{"STREAM_COUNT", 0x148, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// One more than the index of the ring that the tiles wait for, or 0.
inline constexpr Register stream_waiting{"STREAM_WAITING", 0x150, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Makes the device look at the rings again.
inline constexpr Register stream_doorbell{"STREAM_DOORBELL", 0x158, RegisterAccess::write_only, 0x0, 0xffffffffffffffff};
/// Host address of the remote buffers' extents, which are the same for every chip.
inline constexpr Register remote_table{"REMOTE_TABLE", 0x160, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// How many there are.
inline constexpr Register remote_count{"REMOTE_COUNT", 0x168, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// The tile that the other TILE registers show, as chip << 16 | tile.
inline constexpr Register tile_select{"TILE_SELECT", 0x180, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// The low 8 bits of what it passed to the exit call.
inline constexpr Register tile_exit_code{"TILE_EXIT_CODE", 0x188, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Unread bytes in its console.
inline constexpr Register tile_console_bytes{"TILE_CONSOLE_BYTES", 0x190, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// One more than the first tile, as in TILE_SELECT, whose console has unread bytes, or 0.
inline constexpr Register console_pending{"CONSOLE_PENDING", 0x198, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// If not 0, each chip records what its tiles do in the runs that begin from now on.
inline constexpr Register trace{"TRACE", 0x1a0, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Unread bytes in the trace of the chip in TILE_SELECT.
inline constexpr Register trace_bytes{"TRACE_BYTES", 0x1a8, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Cycles of the present or last run: the sum of the next four, which follow its critical path.
inline constexpr Register run_cycles{"RUN_CYCLES", 0x200, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Cycles executing instructions.
inline constexpr Register run_compute{"RUN_COMPUTE", 0x208, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Cycles moving data between tiles, of one chip or of several.
inline constexpr Register run_exchange{"RUN_EXCHANGE", 0x210, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Cycles from the last arrival at a sync to its release.
inline constexpr Register run_sync{"RUN_SYNC", 0x218, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Cycles moving data to and from the host or streaming memory.
inline constexpr Register run_host{"RUN_HOST", 0x220, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Instructions that all contexts retired in the run.
inline constexpr Register run_instructions{"RUN_INSTRUCTIONS", 0x228, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Syncs that chip 0 completed in the run.
inline constexpr Register run_syncs{"RUN_SYNCS", 0x230, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Bytes that tiles received from tiles in the run.
inline constexpr Register run_exchange_bytes{"RUN_EXCHANGE_BYTES", 0x238, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Why the device stopped.
inline constexpr Register fault_cause{"FAULT_CAUSE", 0x280, RegisterAccess::read_only, 0x0, 0xff};
/// The tile, as in TILE_SELECT.
inline constexpr Register fault_tile{"FAULT_TILE", 0x288, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// 0 for its supervisor, i + 1 for worker i.
inline constexpr Register fault_context{"FAULT_CONTEXT", 0x290, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// That context's program counter.
inline constexpr Register fault_pc{"FAULT_PC", 0x298, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// See the cause.
inline constexpr Register fault_value{"FAULT_VALUE", 0x2a0, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// See the cause.
inline constexpr Register fault_detail{"FAULT_DETAIL", 0x2a8, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};

inline constexpr std::array all = {
    id,
    version,
    description_bytes,
    clock,
    alarm,
    interrupts,
    interrupt_enable,
    control,
    state,
    active_chips,
    active_tiles,
    entry,
    host_word,
    cycle_limit,
    sync_release,
    dma_list,
    dma_start,
    dma_timeout,
    stream_table,
    stream_count,
    stream_waiting,
    stream_doorbell,
    remote_table,
    remote_count,
    tile_select,
    tile_exit_code,
    tile_console_bytes,
    console_pending,
    trace,
    trace_bytes,
    run_cycles,
    run_compute,
    run_exchange,
    run_sync,
    run_host,
    run_instructions,
    run_syncs,
    run_exchange_bytes,
    fault_cause,
    fault_tile,
    fault_context,
    fault_pc,
    fault_value,
    fault_detail,
};

}  // namespace reg
}  // namespace ipusim
