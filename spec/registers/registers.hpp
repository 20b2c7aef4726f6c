// Generated from spec/registers/ipu.rdl by tools/scripts/generate_registers.py. Do not edit.
// clang-format off
#pragma once

#include "spec/registers/register.hpp"

namespace ipusim {

enum class DeviceState : uint8_t {
  idle = 0,
  running = 1,
  at_host_sync = 2,
  halted = 3,
  faulted = 4,
  drained = 5,
  paused = 6,
};

inline constexpr Enumerator device_state_values[] = {
    {"idle", "No tile runs: the state after a reset."},
    {"running", "Tiles run, or wait for a stream or for their console to be read."},
    {"at_host_sync", "Every active tile waits for the host to release it."},
    {"halted", "Every active tile has exited."},
    {"faulted", "The FAULT registers say why. Only a stop or a clear leaves this state."},
    {"drained", "A drain has brought every chip to rest. Only a stop or a clear leaves this state."},
    {"paused", "The run has reached CHECKPOINT_AT, and a checkpoint is ready to be read."},
};

constexpr Enumerator describe(DeviceState value) {
  const auto index = static_cast<uint8_t>(value);
  return index < 7 ? device_state_values[index] : Enumerator{"unknown", ""};
}

enum class FaultCause : uint8_t {
  none = 0,
  illegal_instruction = 1,
  bad_fetch = 2,
  bad_load = 3,
  bad_store = 4,
  breakpoint = 5,
  bad_system_call = 6,
  wrong_context = 7,
  bad_operation = 8,
  aborted = 9,
  cycle_limit = 10,
  bad_descriptor = 11,
  unmatched_receive = 12,
  exchange_deadlock = 13,
  sync_deadlock = 14,
  bad_stream = 15,
  bad_dma = 16,
  bad_command = 17,
  bad_sync_group = 18,
  bad_link_message = 19,
  bad_row = 20,
  unwritten_row = 21,
  float_exception = 22,
  parity_error = 23,
  bad_cell = 24,
  tile_hung = 25,
  link_down = 26,
  host_link_error = 27,
  rtl_error = 28,
  integer_overflow = 29,
  zero_divisor = 30,
  unknown_value = 31,
  bad_checkpoint = 32,
  check_failed = 33,
};

inline constexpr Enumerator fault_cause_values[] = {
    {"none", "No fault."},
    {"illegal_instruction", "VALUE is the instruction."},
    {"bad_fetch", "A jump left tile memory or is misaligned. VALUE is its target."},
    {"bad_load", "VALUE is the address."},
    {"bad_store", "VALUE is the address."},
    {"breakpoint", "An ebreak."},
    {"bad_system_call", "VALUE is the call's number."},
    {"wrong_context", "The instruction, VALUE, belongs to the other kind of context."},
    {"bad_operation", "A malformed vector or matrix operation or worker count. VALUE is its address, or the count."},
    {"aborted", "An abort instruction. DETAIL is its reason and VALUE its value."},
    {"cycle_limit", "The run passed CYCLE_LIMIT, which is in VALUE."},
    {"bad_descriptor", "A malformed exchange descriptor. VALUE is its address."},
    {"unmatched_receive", "Tile VALUE has no send number DETAIL of the size that this tile receives."},
    {"exchange_deadlock", "The tiles' lists disagree on the order of messages. This one waits for tile VALUE."},
    {"sync_deadlock", "This tile has exited, or is at another kind of sync, and VALUE tiles wait for it. If they are on other chips, DETAIL has a bit for each of those among the first 64."},
    {"bad_stream", "Stream VALUE does not exist, or its items end before offset DETAIL."},
    {"bad_dma", "DMA left mapped host memory at address VALUE, or bus mastering is off."},
    {"bad_command", "The register at offset VALUE was written in the wrong state or with wrong operands."},
    {"bad_sync_group", "The group, VALUE, is not in the table, leaves out this chip, or has one that is not active."},
    {"bad_link_message", "The message to or from tile VALUE with tag DETAIL is outside the sync group, repeated or unmatched."},
    {"bad_row", "Remote buffer DETAIL does not exist, or has no such part of row VALUE."},
    {"unwritten_row", "Row VALUE of remote buffer DETAIL was read before it was written. For DMA, VALUE is the address."},
    {"float_exception", "VALUE has the exceptions, as bits of fflags, and DETAIL the label in the float_traps register."},
    {"parity_error", "The byte at address VALUE of this tile has changed by itself. Needs a chip reset."},
    {"bad_cell", "The byte at address VALUE of this tile does not keep what is written. No reset mends it."},
    {"tile_hung", "This tile has issued nothing for the watchdog's time. Needs a chip reset."},
    {"link_down", "Traffic needs the link from this chip to chip VALUE, which is down. Needs link training."},
    {"host_link_error", "An access to host memory at address VALUE failed on the way. Needs a chip reset."},
    {"rtl_error", "A block of RTL differs from its model, broke its protocol, or stopped itself. The fault's text says how. Needs a chip reset."},
    {"integer_overflow", "The result of a checked vector operation does not fit in int32. VALUE is its VectorOp, and DETAIL its label."},
    {"zero_divisor", "A checked vector operation divided an integer by zero. VALUE is its VectorOp, and DETAIL its label."},
    {"unknown_value", "In a timing-only run, the program or the host needs the byte at address VALUE of this tile, which was not computed."},
    {"bad_checkpoint", "A checkpoint cannot be made or restored. The fault's text says why."},
    {"check_failed", "With CHECK on, tile code has made a wrong access to address VALUE. DETAIL says how, and who else has a part in it."},
};

constexpr Enumerator describe(FaultCause value) {
  const auto index = static_cast<uint8_t>(value);
  return index < 34 ? fault_cause_values[index] : Enumerator{"unknown", ""};
}

enum class MailboxStatus : uint8_t {
  idle = 0,
  busy = 1,
  done = 2,
  unknown_command = 3,
  bad_argument = 4,
  in_use = 5,
  failed = 6,
};

inline constexpr Enumerator mailbox_status_values[] = {
    {"idle", "No command has come since the controller started."},
    {"busy", "The controller has not answered yet."},
    {"done", "The results are valid."},
    {"unknown_command", "The firmware has no such command."},
    {"bad_argument", "There is no such chip, tile or link, or a count is out of range."},
    {"in_use", "The command needs STATE to be idle, and no DMA list under way."},
    {"failed", "A chip did not come out of reset, or a link did not train. MAILBOX_RESULT_0 says which."},
};

constexpr Enumerator describe(MailboxStatus value) {
  const auto index = static_cast<uint8_t>(value);
  return index < 7 ? mailbox_status_values[index] : Enumerator{"unknown", ""};
}

enum class ProtocolRule : uint8_t {
  none = 0,
  enable_memory_space = 1,
  enable_bus_master = 2,
  align_accesses = 3,
  access_known_registers = 4,
  respect_access_kinds = 5,
  keep_reserved_bits_zero = 6,
  acknowledge_what_was_read = 7,
  one_mailbox_command = 8,
  reset_chips_first = 9,
  train_links_first = 10,
  start_when_idle = 11,
  start_existing_tiles = 12,
  finish_dma_before_start = 13,
  release_at_host_sync = 14,
  one_dma_list = 15,
  limit_dma_lists = 16,
  align_dma_lists = 17,
  valid_descriptors = 18,
  map_before_dma = 19,
  leave_running_tiles_alone = 20,
  keep_rings_consistent = 21,
  limit_sync_tables = 22,
  change_timing_when_idle = 23,
  change_checks_when_idle = 24,
  resume_when_paused = 25,
};

inline constexpr Enumerator protocol_rule_values[] = {
    {"none", "No rule was broken."},
    {"enable_memory_space", "Set the memory bit of the PCI command register before using a BAR."},
    {"enable_bus_master", "Set the bus master bit of the PCI command register before DMA or a stream."},
    {"align_accesses", "Access registers in aligned words of 32 bits."},
    {"access_known_registers", "Access no offset of BAR 0 that has no register."},
    {"respect_access_kinds", "Write no read-only register, and read no write-only one."},
    {"keep_reserved_bits_zero", "Write 0 to the bits that a register does not have."},
    {"acknowledge_what_was_read", "Clear a bit of INTERRUPTS only after reading it as 1, or after a stop."},
    {"one_mailbox_command", "Send no mailbox command while MAILBOX_STATUS is busy."},
    {"reset_chips_first", "Have the board controller reset a chip before DMA to its tiles or a start."},
    {"train_links_first", "Have the board controller train the links before starting several chips."},
    {"start_when_idle", "Write CONTROL.start or CONTROL.restore only when STATE is idle."},
    {"start_existing_tiles", "ACTIVE_CHIPS and ACTIVE_TILES are from 1 to what the machine has."},
    {"finish_dma_before_start", "Start or release the tiles only when no DMA list is under way."},
    {"release_at_host_sync", "Write SYNC_RELEASE only when STATE is at_host_sync."},
    {"one_dma_list", "Write DMA_START only when the last list has ended."},
    {"limit_dma_lists", "A DMA list has at most 65,536 descriptors."},
    {"align_dma_lists", "DMA_LIST is a multiple of 8."},
    {"valid_descriptors", "A DMA descriptor has a known kind, 1 byte to 16 MiB, and a range that exists and is aligned."},
    {"map_before_dma", "Host memory stays mapped for as long as a DMA list or a run may use it."},
    {"leave_running_tiles_alone", "DMA reaches tile memory only when STATE is not running."},
    {"keep_rings_consistent", "A ring has slots, and its host count is never more than that from the device's."},
    {"limit_sync_tables", "SYNC_COUNT is at most 65,536."},
    {"change_timing_when_idle", "Write TIMING_ONLY only when STATE is idle. It is 0 at a start if the device has RTL."},
    {"change_checks_when_idle", "Write CHECK and CHECK_CODELET only when STATE is idle."},
    {"resume_when_paused", "Write CONTROL.resume only when STATE is paused."},
};

constexpr Enumerator describe(ProtocolRule value) {
  const auto index = static_cast<uint8_t>(value);
  return index < 26 ? protocol_rule_values[index] : Enumerator{"unknown", ""};
}

namespace reg {

/// Identifies the device.
inline constexpr Register id{"ID", 0x0, RegisterAccess::read_only, 0x4d4953555049, 0xffffffffffffffff};
/// Version of this register map.
inline constexpr Register version{"VERSION", 0x8, RegisterAccess::read_only, 0x2, 0xffffffffffffffff};
/// Length of the machine's description, which BAR 2 holds as YAML.
inline constexpr Register description_bytes{"DESCRIPTION_BYTES", 0x10, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// Cycles since the device was switched on.
inline constexpr Register clock{"CLOCK", 0x18, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// Raises the alarm interrupt this many cycles after the write, unless a DMA list or a mailbox command ends first. 0 cancels.
inline constexpr Register alarm{"ALARM", 0x20, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Pending interrupts.
inline constexpr Register interrupts{"INTERRUPTS", 0x40, RegisterAccess::write_one_to_clear, 0x0, 0x7f};
constexpr uint64_t interrupts_state = 0x1;
constexpr uint64_t interrupts_dma = 0x2;
constexpr uint64_t interrupts_stream = 0x4;
constexpr uint64_t interrupts_console = 0x8;
constexpr uint64_t interrupts_alarm = 0x10;
constexpr uint64_t interrupts_dma_error = 0x20;
constexpr uint64_t interrupts_mailbox = 0x40;
/// The bits of INTERRUPTS that signal MSI-X vector 0.
inline constexpr Register interrupt_enable{"INTERRUPT_ENABLE", 0x48, RegisterAccess::read_write, 0x0, 0x7f};
/// Commands.
inline constexpr Register control{"CONTROL", 0x80, RegisterAccess::write_only, 0x0, 0x1ff};
constexpr uint64_t control_clear = 0x1;
constexpr uint64_t control_start = 0x2;
constexpr uint64_t control_stop = 0x4;
constexpr uint64_t control_discard = 0x8;
constexpr uint64_t control_drain = 0x10;
constexpr uint64_t control_give_up = 0x20;
constexpr uint64_t control_restart_board = 0x40;
constexpr uint64_t control_resume = 0x80;
constexpr uint64_t control_restore = 0x100;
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
/// Host address of an array of sync groups, which a start reads. Tiles name a group by its place there, counted from 1.
inline constexpr Register sync_table{"SYNC_TABLE", 0xc0, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// How many there are, at most 65,536. With none, tiles name a group by a bit for each of its chips.
inline constexpr Register sync_count{"SYNC_COUNT", 0xc8, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Written when idle. Unless it is 0, every byte of tile memory becomes unknown until it is written, and nothing is computed from unknown bytes.
inline constexpr Register timing_only{"TIMING_ONLY", 0xd0, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Written when idle. Unless it is 0, all tile memory counts as never written, and the tiles' accesses are checked from then on.
inline constexpr Register check{"CHECK", 0xd8, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// A codelet may read the memory below this address, which holds code and constants.
inline constexpr Register check_code_end{"CHECK_CODE_END", 0xe0, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Written after CHECK, for each codelet: its entry, and in the high half the address of its fields' letters.
inline constexpr Register check_codelet{"CHECK_CODELET", 0xe8, RegisterAccess::write_only, 0x0, 0xffffffffffffffff};
/// Unless it is 0, a run that begins pauses at its first sync from one less than this cycle.
inline constexpr Register checkpoint_at{"CHECKPOINT_AT", 0xf0, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Bytes of a checkpoint that DMA has yet to read, or that it has written.
inline constexpr Register checkpoint_bytes{"CHECKPOINT_BYTES", 0xf8, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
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
/// If not 0, those traces also have records of activity.
inline constexpr Register trace_activity{"TRACE_ACTIVITY", 0x1b0, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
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
/// The most energy that one chip took in the run, in picojoules.
inline constexpr Register run_chip_energy{"RUN_CHIP_ENERGY", 0x240, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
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
/// The command's first argument. The controller sees the low 32 bits.
inline constexpr Register mailbox_argument_0{"MAILBOX_ARGUMENT_0", 0x300, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Its second.
inline constexpr Register mailbox_argument_1{"MAILBOX_ARGUMENT_1", 0x308, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// MAILBOX_COMMAND sets ALARM to this, in the same instant.
inline constexpr Register mailbox_timeout{"MAILBOX_TIMEOUT", 0x310, RegisterAccess::read_write, 0x0, 0xffffffffffffffff};
/// Sends this command, with the arguments, to the board controller. 0 does nothing.
inline constexpr Register mailbox_command{"MAILBOX_COMMAND", 0x318, RegisterAccess::write_only, 0x0, 0xffffffffffffffff};
/// How the last command went.
inline constexpr Register mailbox_status{"MAILBOX_STATUS", 0x320, RegisterAccess::read_only, 0x0, 0xff};
/// The command's first result.
inline constexpr Register mailbox_result_0{"MAILBOX_RESULT_0", 0x328, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Its second.
inline constexpr Register mailbox_result_1{"MAILBOX_RESULT_1", 0x330, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Its third.
inline constexpr Register mailbox_result_2{"MAILBOX_RESULT_2", 0x338, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Its fourth.
inline constexpr Register mailbox_result_3{"MAILBOX_RESULT_3", 0x340, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// A bit for each of the first 64 chips that the board controller has brought out of reset.
inline constexpr Register chips_ready{"CHIPS_READY", 0x348, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// How many links between chips are untrained or have failed.
inline constexpr Register links_down{"LINKS_DOWN", 0x350, RegisterAccess::read_only, 0x0, 0xffffffffffffffff, false};
/// The rule that the driver broke last. A clear keeps it.
inline constexpr Register broken_rule{"BROKEN_RULE", 0x380, RegisterAccess::read_only, 0x0, 0xff};
/// A bit for each rule that it has broken since the last function-level reset.
inline constexpr Register broken_rules{"BROKEN_RULES", 0x388, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Multiply-adds of float32.
inline constexpr Register activity_macs_f32{"ACTIVITY_MACS_F32", 0x400, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Multiply-adds of float16, with float32 sums.
inline constexpr Register activity_macs_mixed{"ACTIVITY_MACS_MIXED", 0x408, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Multiply-adds of float16, with float16 sums.
inline constexpr Register activity_macs_f16{"ACTIVITY_MACS_F16", 0x410, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Multiply-adds of bfloat16.
inline constexpr Register activity_macs_bf16{"ACTIVITY_MACS_BF16", 0x418, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Multiply-adds of fp8, with float16 sums.
inline constexpr Register activity_macs_fp8{"ACTIVITY_MACS_FP8", 0x420, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Multiply-adds of fp8, with float32 sums.
inline constexpr Register activity_macs_fp8_mixed{"ACTIVITY_MACS_FP8_MIXED", 0x428, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Multiply-adds by int8 weights, with float16 sums.
inline constexpr Register activity_macs_int8{"ACTIVITY_MACS_INT8", 0x430, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Multiply-adds of 16-bit rows by int8 weights, with float32 sums.
inline constexpr Register activity_macs_int8_mixed{"ACTIVITY_MACS_INT8_MIXED", 0x438, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Multiply-adds of float32 rows by int8 weights.
inline constexpr Register activity_macs_int8_f32{"ACTIVITY_MACS_INT8_F32", 0x440, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Multiply-adds by int4 weights, with float16 sums.
inline constexpr Register activity_macs_int4{"ACTIVITY_MACS_INT4", 0x448, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Multiply-adds of 16-bit rows by int4 weights, with float32 sums.
inline constexpr Register activity_macs_int4_mixed{"ACTIVITY_MACS_INT4_MIXED", 0x450, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Multiply-adds of float32 rows by int4 weights.
inline constexpr Register activity_macs_int4_f32{"ACTIVITY_MACS_INT4_F32", 0x458, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Elements of vector operations that have a 32-bit operand.
inline constexpr Register activity_vector_words{"ACTIVITY_VECTOR_WORDS", 0x460, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Elements of vector operations whose operands are all narrower.
inline constexpr Register activity_vector_halves{"ACTIVITY_VECTOR_HALVES", 0x468, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Elements of divisions, square roots and transcendental functions, which the two before leave out.
inline constexpr Register activity_vector_functions{"ACTIVITY_VECTOR_FUNCTIONS", 0x470, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Instructions that all contexts retired.
inline constexpr Register activity_instructions{"ACTIVITY_INSTRUCTIONS", 0x478, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Cycles in which a tile was executing instructions, summed over the tiles.
inline constexpr Register activity_tile_cycles{"ACTIVITY_TILE_CYCLES", 0x480, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// The run's cycles, times its chips.
inline constexpr Register activity_chip_cycles{"ACTIVITY_CHIP_CYCLES", 0x488, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Bytes of tile memory that the vector and matrix units and the exchange ports read or wrote.
inline constexpr Register activity_sram_bytes{"ACTIVITY_SRAM_BYTES", 0x490, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Bytes that tiles received from tiles of their own chip.
inline constexpr Register activity_fabric_bytes{"ACTIVITY_FABRIC_BYTES", 0x498, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Bytes on the fabric, times the islands that they passed going up and down columns.
inline constexpr Register activity_fabric_byte_islands{"ACTIVITY_FABRIC_BYTE_ISLANDS", 0x4a0, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Bytes on the fabric, times the columns that they crossed.
inline constexpr Register activity_fabric_byte_columns{"ACTIVITY_FABRIC_BYTE_COLUMNS", 0x4a8, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Bytes that tiles sent over the links.
inline constexpr Register activity_link_bytes{"ACTIVITY_LINK_BYTES", 0x4b0, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Those bytes, times the links that they crossed.
inline constexpr Register activity_link_byte_hops{"ACTIVITY_LINK_BYTE_HOPS", 0x4b8, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Bytes of streams, to and from the host.
inline constexpr Register activity_host_bytes{"ACTIVITY_HOST_BYTES", 0x4c0, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};
/// Bytes to and from streaming memory, in whole bursts.
inline constexpr Register activity_streaming_memory_bytes{"ACTIVITY_STREAMING_MEMORY_BYTES", 0x4c8, RegisterAccess::read_only, 0x0, 0xffffffffffffffff};

inline constexpr Flag flags[] = {
    {0x40, "state", 0x1},
    {0x40, "dma", 0x2},
    {0x40, "stream", 0x4},
    {0x40, "console", 0x8},
    {0x40, "alarm", 0x10},
    {0x40, "dma_error", 0x20},
    {0x40, "mailbox", 0x40},
    {0x80, "clear", 0x1},
    {0x80, "start", 0x2},
    {0x80, "stop", 0x4},
    {0x80, "discard", 0x8},
    {0x80, "drain", 0x10},
    {0x80, "give_up", 0x20},
    {0x80, "restart_board", 0x40},
    {0x80, "resume", 0x80},
    {0x80, "restore", 0x100},
};

/// In order of offset.
inline constexpr Register all[] = {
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
    sync_table,
    sync_count,
    timing_only,
    check,
    check_code_end,
    check_codelet,
    checkpoint_at,
    checkpoint_bytes,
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
    trace_activity,
    run_cycles,
    run_compute,
    run_exchange,
    run_sync,
    run_host,
    run_instructions,
    run_syncs,
    run_exchange_bytes,
    run_chip_energy,
    fault_cause,
    fault_tile,
    fault_context,
    fault_pc,
    fault_value,
    fault_detail,
    mailbox_argument_0,
    mailbox_argument_1,
    mailbox_timeout,
    mailbox_command,
    mailbox_status,
    mailbox_result_0,
    mailbox_result_1,
    mailbox_result_2,
    mailbox_result_3,
    chips_ready,
    links_down,
    broken_rule,
    broken_rules,
    activity_macs_f32,
    activity_macs_mixed,
    activity_macs_f16,
    activity_macs_bf16,
    activity_macs_fp8,
    activity_macs_fp8_mixed,
    activity_macs_int8,
    activity_macs_int8_mixed,
    activity_macs_int8_f32,
    activity_macs_int4,
    activity_macs_int4_mixed,
    activity_macs_int4_f32,
    activity_vector_words,
    activity_vector_halves,
    activity_vector_functions,
    activity_instructions,
    activity_tile_cycles,
    activity_chip_cycles,
    activity_sram_bytes,
    activity_fabric_bytes,
    activity_fabric_byte_islands,
    activity_fabric_byte_columns,
    activity_link_bytes,
    activity_link_byte_hops,
    activity_host_bytes,
    activity_streaming_memory_bytes,
};

}  // namespace reg
}  // namespace ipusim
