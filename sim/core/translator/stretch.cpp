#include "sim/core/translator/stretch.hpp"

#include <algorithm>

namespace ipusim::sim::translator {
namespace {

/// These bound the time that the searches take.
constexpr size_t longest_stretch = 256, steps_looked_ahead = 24;
/// Lending a host register costs two stores and two loads.
constexpr size_t uses_worth_a_register = 4;

bool is_arithmetic(Op op) { return op == Op::lui || (op >= Op::addi && op <= Op::and_) || op == Op::mul; }

}  // namespace

bool Stretch::Step::reads(uint8_t number) const {
  if (kind == Kind::dropped || instruction.op == Op::lui) return false;
  return instruction.rs1 == number || (kind != Kind::rotate && instruction.op >= Op::add && instruction.rs2 == number);
}

Stretch::Stretch(const Listing& listing, size_t first_line) {
  for (const Listing::Line& line : std::span(listing.lines).subspan(first_line)) {
    if (line.instruction == nullptr || !is_arithmetic(line.instruction->op)) break;
    if ((line.is_target && lines_ != 0) || lines_ == longest_stretch) break;
    steps_.push_back({*line.instruction});
    ++lines_;
  }
  for (size_t user = 0; user < steps_.size(); ++user) merge_shifts_into(user);
  std::erase_if(steps_, [](const Step& step) { return step.kind == Step::Kind::dropped; });
}

std::optional<size_t> Stretch::shift_for(size_t user, uint8_t number) const {
  for (size_t step = user; step-- > 0;) {
    const Op op = steps_[step].instruction.op;
    if (steps_[step].writes(number)) return op == Op::slli || op == Op::srli ? std::optional(step) : std::nullopt;
    if (steps_[step].reads(number)) break;
  }
  return std::nullopt;
}

bool Stretch::dies_at(size_t shift, size_t user) const {
  const uint8_t result = steps_[shift].instruction.rd;
  if (steps_[user].writes(result)) return true;
  const auto later = std::span(steps_).subspan(user + 1);
  const auto next = std::ranges::find_if(later, [&](const Step& step) { return step.uses(result); });
  return next != later.end() && !next->reads(result);
}

bool Stretch::merge(std::initializer_list<size_t> shifts, size_t user, const Step& merged) {
  const auto is_dropped = [&](size_t step) { return std::ranges::count(shifts, step) != 0 && dies_at(step, user); };
  for (size_t step = std::min(shifts); step < user; ++step) {
    // If the first shift replaces its own source, then the second has read another value.
    const bool is_before_a_shift = step < std::max(shifts);
    if (steps_[step].writes(merged.instruction.rs1) && (is_before_a_shift || !is_dropped(step))) return false;
  }
  std::vector<size_t> dropped;
  std::ranges::copy_if(shifts, std::back_inserter(dropped), is_dropped);
  for (const size_t shift : dropped) steps_[shift].kind = Step::Kind::dropped;
  steps_[user] = merged;
  return true;
}

void Stretch::merge_shifts_into(size_t user) {
  const Instruction i = steps_[user].instruction;
  if ((i.op != Op::or_ && i.op != Op::xor_ && i.op != Op::add) || i.rs1 == i.rs2) return;
  const std::optional<size_t> first = shift_for(user, i.rs1), second = shift_for(user, i.rs2);
  if (first && second) {
    const Instruction a = steps_[*first].instruction, b = steps_[*second].instruction;
    const int32_t right = (a.op == Op::srli ? a : b).imm & 31;
    if (a.op != b.op && a.rs1 == b.rs1 && (a.imm & 31) + (b.imm & 31) == 32 &&
        merge({*first, *second}, user, {{i.op, i.rd, a.rs1, 0, right}, Step::Kind::rotate})) {
      return;
    }
  }
  for (const auto& [shift, other] : {std::pair(first, i.rs2), std::pair(second, i.rs1)}) {
    if (!shift || i.op != Op::add) continue;
    const Instruction a = steps_[*shift].instruction;
    if (a.op == Op::slli && (a.imm & 31) <= 3 &&
        merge({*shift}, user, {{i.op, i.rd, a.rs1, other, a.imm & 31}, Step::Kind::scaled_add})) {
      return;
    }
  }
}

size_t Stretch::coming_uses(size_t step, uint8_t number) const {
  const auto coming = std::span(steps_).subspan(step, std::min(steps_looked_ahead, steps_.size() - step));
  return std::ranges::count_if(coming, [&](const Step& one) { return one.uses(number); });
}

bool Stretch::deserves_register(const Emitter& out, size_t step, uint8_t number) const {
  return steps_[step].uses(number) && out.x(number).isMem() && coming_uses(step, number) >= uses_worth_a_register &&
         coming_uses(step, least_needed(out, step)) < uses_worth_a_register;
}

uint8_t Stretch::least_needed(const Emitter& out, size_t step) const {
  uint8_t chosen = 0;
  ptrdiff_t farthest = -1;
  const auto rest = std::span(steps_).subspan(step);
  for (uint8_t number = 1; number < discard_register; ++number) {
    if (out.x(number).isMem()) continue;
    const auto next = std::ranges::find_if(rest, [&](const Step& one) { return one.uses(number); }) - rest.begin();
    if (next > farthest) std::tie(chosen, farthest) = std::pair(number, next);
  }
  return chosen;
}

bool Stretch::emit(Emitter& out) const {
  bool gains = std::ranges::any_of(steps_, [](const Step& step) { return step.kind != Step::Kind::plain; });
  for (size_t step = 0; step < steps_.size() && !gains; ++step)
    gains =
        steps_[step].instruction.rd != discard_register && deserves_register(out, step, steps_[step].instruction.rd);
  if (!gains) return false;

  for (size_t step = 0; step < steps_.size(); ++step) {
    const Instruction& i = steps_[step].instruction;
    for (const uint8_t number : {i.rs1, i.rs2, i.rd}) {
      if (number != 0 && number != discard_register && deserves_register(out, step, number))
        out.lend_register(least_needed(out, step), number);
    }
    const x86::Gp result = out.result_x(i.rd);
    if (steps_[step].kind == Step::Kind::plain) {
      emit_integer(out, i);
      continue;
    }
    if (steps_[step].kind == Step::Kind::rotate) {
      out.emit(x86::Inst::kIdRorx, result, out.x(i.rs1), Imm(i.imm));
    } else {
      const x86::Gp scaled = out.read_x(i.rs1, x86::ecx), added = out.read_x(i.rs2, x86::eax);
      out.lea(result, x86::ptr(added.r64(), scaled.r64(), i.word()));
    }
    out.write_x(i.rd, result);
  }
  out.take_back_registers();
  return true;
}

}  // namespace ipusim::sim::translator
