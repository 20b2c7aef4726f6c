#pragma once

#include "sim/blocks/core.hpp"
#include "sim/core/architecture/context.hpp"
#include "sim/units/matrix_unit.hpp"
#include "sim/units/vector_unit.hpp"
#include "spec/check_finding.hpp"
#include "support/files.hpp"

namespace ipusim::sim {

/// Finds what is wrong with one tile's accesses to its memory, which the model would otherwise forgive. A finding is
/// thrown as a Trap with the cause `check_failed`, and leaves the context's pc at the instruction.
///
/// On silicon the workers of one `start` run together, and so does the supervisor until it joins them. Here they run
/// one after another, so each access is compared with all that the earlier ones of those have done.
class AccessChecker {
 public:
  AccessChecker(const TileMemory& memory, const Codelets& codelets);

  /// A program starts. What has been written stays so.
  void start();
  /// A program goes on from a checkpoint, which does not say what has been written. So all of it counts as that.
  void restore();
  /// This context executes from now on. `stack` is empty if it is not known, and `below` has the stack under it.
  void enter(uint32_t number, Context& context, AddressRange stack, uint8_t below);
  /// All the workers so far have ended before what comes next.
  void join();

  void note_written(AddressRange range);
  void note_written_from_outside(std::span<const AddressRange> ranges);

  /// Before each instruction.
  void note_instruction(const Instruction& instruction, uint32_t pc) {
    if (context_->x[xreg::sp] < stack_.begin) [[unlikely]]
      check_stack();
    context_->pc = pc;
    const bool is_constant = instruction.op == Op::lui || instruction.op == Op::auipc;
    uses_stack_pointer_ = instruction.rs1 == xreg::sp && !is_constant;
    if (is_constant && instruction.rd == xreg::sp) [[unlikely]]
      note_own_stack();
  }
  void check_scalar(AddressRange range, bool write) { check(range, write ? Use::write : Use::partial_read); }
  /// For a call that has been executed, and whose operation is at `address`.
  void check(TileAddress address, const VectorCall& call);
  void check(TileAddress address, const MatrixCall& call);

 private:
  /// A struct may have padding that is never written. So a scalar load needs only one written byte, and an operation
  /// that a unit fetches needs none.
  enum class Use : uint8_t { write, read, partial_read, fetch };

  /// Each member has a bit for each of 64 bytes.
  struct Shadow {
    uint64_t written;
    /// What the present worker has read and written, and what the earlier ones of its `start` have.
    std::array<uint64_t, 2> own, earlier;
  };
  /// An access of a worker that has reached bytes that it had not reached in that way before.
  struct Access {
    AddressRange range;
    uint32_t pc;
    uint8_t context;
    bool is_write;
  };
  struct Field {
    AddressRange range;
    uint8_t number;
    uint32_t element_bytes;
  };

  /// Calls `visit(shadow, bits, address of bit 0)` for each 64 bytes that the range reaches into.
  template <typename Visit>
  void for_each_shadow(AddressRange range, Visit visit);
  void check(AddressRange range, Use use);
  void check_stack();
  void note_own_stack();
  void check_fields(AddressRange range, bool write) const;
  void find_fields();
  [[noreturn]] void report_race(uint32_t address, bool write) const;

  const TileMemory& memory_;
  const Codelets& codelets_;
  Mapping shadows_;
  Context* context_ = nullptr;
  uint32_t number_ = 0;

  AddressRange stack_{};
  uint8_t below_ = CheckFinding::nobody;
  /// The last instruction had the stack pointer as its first operand.
  bool uses_stack_pointer_ = false;
  /// The end of what was loaded before the start, which is as far down as the supervisor's stack may go.
  uint32_t loaded_end_ = 0;
  bool is_loading_ = true;
  /// The supervisor has set up a stack of its own, whose size is not known.
  bool has_own_stack_ = false;

  /// Since the last join. So many of them are of workers that have ended.
  std::vector<Access> accesses_;
  size_t ended_accesses_ = 0;

  /// While a codelet executes, these are its state, which is empty otherwise, and its spans.
  AddressRange state_{};
  std::vector<Field> fields_;
};

}  // namespace ipusim::sim
