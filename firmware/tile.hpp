#pragma once

/// @file
/// Intrinsics for the tile's RISC-V instruction extension, for C++ that runs on a tile. docs/tile.md is the manual.

#include "spec/isa/extension.hpp"
#include "spec/isa/matrix.hpp"

namespace ipusim::tile {

/// Emits one extension instruction, with `a`, `b` and `c` in rs1, rs2 and rs3.
template <uint32_t opcode, auto function, isa::Zone zone = isa::Zone::chip>
[[gnu::always_inline]] inline void issue(uint32_t a = 0, uint32_t b = 0, uint32_t c = 0) {
  asm volatile(".insn r4 %0, %1, %2, x0, %z3, %z4, %z5"
               :
               : "i"(opcode), "i"(static_cast<uint32_t>(function)), "i"(static_cast<uint32_t>(zone)), "Jr"(a), "Jr"(b),
                 "Jr"(c)
               : "memory");
}

/// Returns the tile address that a pointer holds.
inline uint32_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

/// Returns a pointer to the value at a tile address.
template <typename Value>
Value* at(uint32_t address) {
  return reinterpret_cast<Value*>(address);
}

/// Starts `count` workers at `entry(argument, worker)`, a function that ends with `exit_worker`.
inline void start_workers(uint32_t entry, const void* argument, uint32_t count) {
  issue<isa::control_opcode, isa::Control::start>(entry, address_of(argument), count);
}

/// Waits until all of the tile's workers have exited.
inline void join() { issue<isa::control_opcode, isa::Control::join>(); }

/// A worker declares that, until it exits, neither its time nor the addresses that it writes depend on its data. A
/// timing-only run then lets it load values that were not computed, as zeros.
inline void declare_steady() { asm volatile(".word %0" : : "i"(isa::steady_hint) : "memory"); }

/// Ends the calling worker.
[[noreturn]] inline void exit_worker() {
  issue<isa::control_opcode, isa::Control::exit>();
  __builtin_unreachable();
}

/// Joins the workers, and then waits at a barrier for the other tiles of the zone.
template <isa::Zone zone = isa::Zone::chip>
void sync() {
  issue<isa::control_opcode, isa::Control::sync, zone>();
}

/// Syncs with the zone, and then carries out a list of encoded isa::Descriptor entries that is `words` words long.
template <isa::Zone zone = isa::Zone::chip>
void exchange(const uint32_t* list, uint32_t words) {
  issue<isa::control_opcode, isa::Control::exchange, zone>(address_of(list), words * 4);
}

/// Joins the workers, and then sits out the next `syncs` barriers.
inline void skip(uint32_t syncs) { issue<isa::control_opcode, isa::Control::skip>(syncs); }

/// Stops the device with a fault that reports `reason` and `value`; see abi::AbortReason.
[[noreturn, gnu::always_inline]] inline void abort(uint32_t reason, uint32_t value) {
  issue<isa::control_opcode, isa::Control::abort>(reason, value);
  __builtin_unreachable();
}

/// Runs an operation on the vector unit. `first` and `count` select a slice along its `slice_axis`, by default all.
inline void run(const isa::VectorOperation& operation, uint32_t first = 0, uint32_t count = ~0U) {
  issue<isa::unit_opcode, isa::Unit::vector>(address_of(&operation), first, count);
}

/// Runs an operation on the matrix unit. `first` and `count` select a slice along its `slice_axis`, by default all.
inline void run(const isa::MatrixOperation& operation, uint32_t first = 0, uint32_t count = ~0U) {
  issue<isa::unit_opcode, isa::Unit::matrix>(address_of(&operation), first, count);
}

/// Returns the value of a control and status register.
template <isa::Csr csr>
uint32_t read_csr() {
  uint32_t value = 0;
  asm volatile("csrr %0, %1" : "=r"(value) : "i"(static_cast<uint32_t>(csr)));
  return value;
}

/// Writes a control and status register.
template <isa::Csr csr>
void write_csr(uint32_t value) {
  asm volatile("csrw %0, %1" : : "i"(static_cast<uint32_t>(csr)), "r"(value));
}

}  // namespace ipusim::tile
