#pragma once

/// @file
/// Encodings and control registers of the tile's instruction extension; docs/tile.md is the manual.
/// Firmware includes the headers of this folder, and has no library beyond the compiler's own headers.

#include <stdint.h>

namespace ipusim::isa {

/// Where tile memory starts. Lower addresses trap.
constexpr uint32_t memory_base = 0x10000;
/// From here on, aligned words belong to peripherals, where a core has any.
constexpr uint32_t peripheral_base = 0x80000000;

/// Every extension instruction has RISC-V's R4 format, with rd = x0.
constexpr uint32_t control_opcode = 0x0b;  // custom-0
constexpr uint32_t unit_opcode = 0x2b;     // custom-1

/// The control instructions. The value is funct3 under `control_opcode`.
enum class Control : uint32_t {
  start = 0,     ///< Starts rs3 workers at rs1, each with a0 = rs2 and a1 = its index.
  join = 1,      ///< Waits for the workers.
  exit = 2,      ///< Ends a worker.
  sync = 3,      ///< Joins, then waits for the other tiles of zone funct2.
  exchange = 4,  ///< Syncs, then runs the rs2 bytes of descriptors at rs1.
  skip = 5,      ///< Joins, then sits out the next rs1 syncs.
  abort = 6,     ///< Stops the device with reason rs1 and value rs2.
};

/// The unit that an instruction under `unit_opcode` uses, as its funct3. rs1 points to the operation; rs2 and rs3 are
/// the start and length of the slice to do.
enum class Unit : uint32_t { vector = 0, matrix = 1 };

/// With this, a worker declares that until it exits, neither its time nor the addresses that it writes depend on its
/// data. It is `slti x0, x0, 1`, one of the hints that RISC-V leaves for custom use, and only timing-only runs heed it.
constexpr uint32_t steady_hint = 0x00102013;

/// The set of tiles that take part in a sync, which is a barrier.
enum class Zone : uint32_t {
  chip = 0,    ///< The active tiles of one chip.
  system = 1,  ///< Those of the chips in the sync group.
  host = 2,    ///< Those of all active chips, and the host. There is no exchange in this zone.
};

/// Control and status registers beyond the standard floating-point ones and counters.
enum class Csr : uint32_t {
  worker_stack_top = 0x800,  ///< Worker i starts with sp = top - i * bytes.
  worker_stack_bytes = 0x801,
  seed = 0x802,        ///< A write restarts the random generator from this value, the chip and the tile.
  sync_group = 0x803,  ///< With the next, it names the chips of the system zone. Zero means all active chips.
  sync_group_high = 0x804,
  io_tile = 0x805,      ///< Nonzero makes it an I/O tile. Those and the compute tiles keep their own times.
  float_traps = 0x806,  ///< FloatExceptions that stop the device. Bits 8 and up are a label for the fault.
  tile = 0xcc0,
  chip = 0xcc1,
  context = 0xcc2,  ///< 0 in the supervisor, i + 1 in worker i.
  workers = 0xcc3,
  host_word = 0xcc4,  ///< The HOST_WORD register at the last start or host sync.
};

/// The floating-point exceptions that can trap, with the values of their bits in `fflags`.
enum FloatException : uint32_t { float_overflow = 4, float_division_by_zero = 8, float_invalid = 16 };
constexpr uint32_t all_float_exceptions = float_overflow | float_division_by_zero | float_invalid;

/// `ecall` numbers, as on Linux.
enum class SystemCall : uint32_t { write = 64, exit = 93, exit_group = 94 };

}  // namespace ipusim::isa
