#pragma once

#include <optional>

#include "sim/core/translator/emitter.hpp"

namespace ipusim::sim::translator {

/// Integer arithmetic from one line on, as far as nothing can leave it and no branch leads into it. The guest's state
/// need be whole only at its ends. So shifts merge into the instructions that use them, and host registers go to
/// whichever of the guest's are needed next.
class Stretch {
 public:
  Stretch(const Listing& listing, size_t first_line);

  [[nodiscard]] size_t lines() const { return lines_; }
  /// Returns false, with nothing emitted, if its instructions are as well translated one by one.
  bool emit(Emitter& out) const;

 private:
  struct Step {
    enum class Kind : uint8_t {
      plain,
      /// rd is rs1, rotated right by imm.
      rotate,
      /// rd is (rs1 << imm) + rs2.
      scaled_add,
      dropped,
    };
    Instruction instruction;
    Kind kind = Kind::plain;

    [[nodiscard]] bool reads(uint8_t number) const;
    [[nodiscard]] bool writes(uint8_t number) const { return kind != Kind::dropped && instruction.rd == number; }
    [[nodiscard]] bool uses(uint8_t number) const { return reads(number) || writes(number); }
  };

  /// The step that gives `user` a register's value, if it is a shift by a constant and no step between them reads that.
  [[nodiscard]] std::optional<size_t> shift_for(size_t user, uint8_t number) const;
  /// Whether nothing after `user` can see the result of the shift.
  [[nodiscard]] bool dies_at(size_t shift, size_t user) const;
  /// Replaces `user` with a step that reads the shifts' common source, if that is still there.
  bool merge(std::initializer_list<size_t> shifts, size_t user, const Step& merged);
  void merge_shifts_into(size_t user);

  /// How many of the steps that soon follow `step` use the register, counting itself.
  [[nodiscard]] size_t coming_uses(size_t step, uint8_t number) const;
  [[nodiscard]] bool deserves_register(const Emitter& out, size_t step, uint8_t number) const;
  /// The register in the host's whose next use is the farthest from `step`.
  [[nodiscard]] uint8_t least_needed(const Emitter& out, size_t step) const;

  size_t lines_ = 0;
  std::vector<Step> steps_;
};

}  // namespace ipusim::sim::translator
