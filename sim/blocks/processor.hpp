#pragma once

// A processor is a user's RISC-V core that executes a tile's supervisor. The tile's model keeps the architectural
// state, runs the workers, and serves the instructions that the processor lacks.

#include <span>
#include <string>

#include "sim/blocks/tile_memory.hpp"

namespace ipusim::blocks {

/// What one instruction did, with the names and meanings of the RISC-V Formal Interface (RVFI). The model gives the
/// address of an access's first byte, so its masks start at bit 0.
struct Retirement {
  uint32_t insn = 0;
  uint32_t pc_rdata = 0, pc_wdata = 0;
  uint32_t rs1_addr = 0, rs1_rdata = 0;
  uint32_t rs2_addr = 0, rs2_rdata = 0;
  uint32_t rd_addr = 0, rd_wdata = 0;
  uint32_t mem_addr = 0, mem_rmask = 0, mem_wmask = 0, mem_rdata = 0, mem_wdata = 0;
  /// The floating-point register that it wrote, if `frd_wvalid` is 1.
  uint32_t frd_wvalid = 0, frd_addr = 0, frd_wdata = 0;
};

/// The model of a tile's supervisor, as a processor sees it.
class Supervisor {
 public:
  enum class Kind : uint8_t {
    /// It is in RV32IM, and a processor must execute it.
    base,
    /// It is a load or a store at which RISC-V lets a processor trap.
    misaligned,
    /// It is in the tile's extension, F, Zfh or Zicsr, or is `fence`. A processor may ask for it or trap.
    served,
    /// It faults, ends the program, reaches a peripheral or changes the flow in a way that no processor could follow.
    model_only,
    /// The tile has no such instruction.
    unknown,
  };
  struct Next {
    uint32_t pc, word;
    Kind kind;
  };

  virtual ~Supervisor() = default;

  [[nodiscard]] virtual Next next() = 0;
  [[nodiscard]] virtual std::span<const uint32_t, 32> registers() const = 0;
  [[nodiscard]] virtual sim::TileMemory& memory() = 0;
  [[nodiscard]] virtual Cycles clock() const = 0;
  [[nodiscard]] virtual std::string disassemble(uint32_t word, uint32_t pc) const = 0;

  /// The model executes the next instruction, in its own time. Throws sim::Trap.
  virtual Retirement execute() = 0;
  /// The processor has executed it instead, and its stores are in memory. It takes one issue slot.
  virtual void adopt(const Retirement& retired) = 0;
  /// The processor has taken so many further issue slots.
  virtual void spend(int64_t slots) = 0;
};

class Processor {
 public:
  virtual ~Processor() = default;
  /// Has the supervisor's next instruction executed, by a call of `execute` or of `adopt`. Throws sim::Trap.
  virtual void step(Supervisor& supervisor) = 0;
  /// A program starts.
  virtual void restart() = 0;
};

}  // namespace ipusim::blocks
