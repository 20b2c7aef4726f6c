#include "sim/core/access_checker.hpp"

#include <sys/mman.h>

#include <bit>
#include <cctype>
#include <cstring>

#include "sim/units/vector_operands.hpp"

namespace ipusim::sim {
namespace {

using FindingKind = CheckFinding::Kind;

[[noreturn]] void report(uint32_t address, const CheckFinding& finding) {
  throw Trap(FaultCause::check_failed, address, finding.as_detail());
}

bool has_within(AddressRange whole, AddressRange part) { return whole.begin <= part.begin && part.end <= whole.end; }

}  // namespace

AccessChecker::AccessChecker(const TileMemory& memory, const Codelets& codelets)
    : memory_(memory),
      codelets_(codelets),
      shadows_(ceil_div(memory.size(), 64) * sizeof(Shadow), PROT_READ | PROT_WRITE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE) {
  if (!shadows_) throw UnrecoverableError("cannot reserve memory for the checks: {}", errno_text());
}

template <typename Visit>
void AccessChecker::for_each_shadow(AddressRange range, Visit visit) {
  auto* shadow = reinterpret_cast<Shadow*>(shadows_.bytes().data()) + (range.begin - isa::memory_base) / 64;
  uint64_t bits = ~uint64_t{0} << range.begin % 64;
  for (uint32_t first = range.begin / 64 * 64; first < range.end; first += 64, bits = ~uint64_t{0})
    visit(*shadow++, range.end - first >= 64 ? bits : bits & ~(~uint64_t{0} << (range.end - first)), first);
}

void AccessChecker::start() {
  join();
  is_loading_ = true;
  has_own_stack_ = false;
}

void AccessChecker::restore() {
  start();
  is_loading_ = false;
  note_written({isa::memory_base, isa::memory_base + memory_.size()});
}

void AccessChecker::note_written(AddressRange range) {
  for_each_shadow(range, [](Shadow& shadow, uint64_t bits, uint32_t) { shadow.written |= bits; });
}

void AccessChecker::note_written_from_outside(std::span<const AddressRange> ranges) {
  for (const AddressRange range : ranges) {
    note_written(range);
    if (is_loading_) loaded_end_ = std::max(loaded_end_, range.end);
  }
  if (!std::exchange(is_loading_, false) || stack_.end != 0) return;
  stack_.begin = loaded_end_;
  below_ = CheckFinding::nobody;
}

void AccessChecker::enter(uint32_t number, Context& context, AddressRange stack, uint8_t below) {
  for (const Access& access : std::span(accesses_).subspan(ended_accesses_)) {
    for_each_shadow(access.range, [&](Shadow& shadow, uint64_t, uint32_t) {
      shadow.earlier[access.is_write] |= std::exchange(shadow.own[access.is_write], 0);
    });
  }
  ended_accesses_ = accesses_.size();
  number_ = number;
  context_ = &context;
  stack_ = stack;
  below_ = below;
  uses_stack_pointer_ = false;
  state_ = {};
  if (number != 0) {
    // What an earlier vertex has left on the stack counts as never written.
    if (stack.end != 0)
      for_each_shadow(stack, [](Shadow& shadow, uint64_t bits, uint32_t) { shadow.written &= ~bits; });
    return find_fields();
  }
  if (stack.begin < loaded_end_) {
    stack_ = {loaded_end_, 0};
    below_ = CheckFinding::nobody;
  }
  if (has_own_stack_) stack_ = {};
}

void AccessChecker::join() {
  for (const Access& access : accesses_)
    for_each_shadow(access.range, [](Shadow& shadow, uint64_t, uint32_t) { shadow.own = shadow.earlier = {}; });
  accesses_.clear();
  ended_accesses_ = 0;
}

void AccessChecker::check_stack() {
  if (uses_stack_pointer_ || state_.end != 0)
    report(context_->x[xreg::sp], {.kind = FindingKind::stack_overflow, .other = below_, .place = stack_.begin});
  note_own_stack();
}

void AccessChecker::note_own_stack() {
  has_own_stack_ |= number_ == 0;
  stack_ = {};
}

void AccessChecker::find_fields() {
  const auto codelet = codelets_.letters.find(context_->pc);
  if (codelet == codelets_.letters.end()) return;
  const auto read = [&]<typename Value>(uint32_t address, Value value) {
    if (memory_.contains(address, sizeof(value)))
      std::memcpy(&value, memory_.readable({address, address + uint32_t{sizeof(value)}}), sizeof(value));
    return value;
  };
  // The state has the number of workers, and then the fields.
  state_ = {context_->x[xreg::a0], context_->x[xreg::a0] + 4};
  fields_.clear();
  constexpr uint8_t most_fields = 32;
  for (uint8_t number = 0; number < most_fields; ++number) {
    const uint8_t letter = read(codelet->second + number, uint8_t{});
    if (letter == 0) break;
    state_.end += 4;
    if (std::isupper(letter) == 0) continue;
    const uint32_t begin = read(state_.end - 4, 0U), bytes = letter == 'H' ? 2 : letter == 'B' || letter == 'C' ? 1 : 4;
    fields_.push_back({{begin, begin + bytes * read(state_.end, 0U)}, number, bytes});
    state_.end += 4;
  }
}

void AccessChecker::check_fields(AddressRange range, bool write) const {
  const auto has_it = [&](const Field& field) { return has_within(field.range, range); };
  if (std::ranges::any_of(fields_, has_it) || has_within(stack_, range) ||
      (!write && (has_within(state_, range) || range.end <= codelets_.code_end))) {
    return;
  }
  const auto distance = [&](const Field& field) {
    return range.begin < field.range.begin ? int64_t{field.range.begin} - range.begin
                                           : int64_t{range.begin} - field.range.end;
  };
  const auto nearest = std::ranges::min_element(fields_, {}, distance);
  if (nearest == fields_.end()) report(range.begin, {FindingKind::outside_fields, write});
  const bool is_before = range.begin < nearest->range.begin;
  const uint32_t address = is_before ? range.begin : std::max(range.begin, nearest->range.end);
  const int64_t index = is_before ? -ceil_div(nearest->range.begin - address, nearest->element_bytes)
                                  : (address - nearest->range.begin) / nearest->element_bytes;
  report(address, {FindingKind::outside_fields, write, false, nearest->number, static_cast<uint32_t>(index)});
}

void AccessChecker::report_race(uint32_t address, bool write) const {
  const Access& other = *std::ranges::find_if(accesses_, [&](const Access& access) {
    return (write || access.is_write) && access.context != number_ && access.range.overlaps({address, address + 1});
  });
  report(address, {FindingKind::race, write, other.is_write, other.context, other.pc});
}

void AccessChecker::check(AddressRange range, Use use) {
  const bool write = use == Use::write;
  if (state_.end != 0) check_fields(range, write);
  uint64_t fresh = 0, any_written = 0;
  for_each_shadow(range, [&](Shadow& shadow, uint64_t bits, uint32_t first) {
    if (const uint64_t shared = bits & (shadow.earlier[1] | (write ? shadow.earlier[0] : 0)); shared != 0)
      report_race(first + std::countr_zero(shared), write);
    if (write) shadow.written |= bits;
    if (const uint64_t unwritten = bits & ~shadow.written; use == Use::read && unwritten != 0)
      report(first + std::countr_zero(unwritten), {FindingKind::unwritten_read});
    any_written |= bits & shadow.written;
    if (number_ == 0) return;
    fresh |= bits & ~shadow.own[write];
    shadow.own[write] |= bits;
  });
  if (use == Use::partial_read && any_written == 0) report(range.begin, {FindingKind::unwritten_read});
  if (fresh == 0) return;
  const Access access{range, context_->pc, static_cast<uint8_t>(number_), write};
  Access* const last = accesses_.size() > ended_accesses_ ? &accesses_.back() : nullptr;
  if (last != nullptr && last->pc == access.pc && last->is_write == write && last->range.end == range.begin) {
    last->range.end = range.end;
  } else {
    accesses_.push_back(access);
  }
}

void AccessChecker::check(TileAddress address, const VectorCall& call) {
  check({address.value, address.value + uint32_t{sizeof(call.op)}}, Use::fetch);
  if (call.window().empty()) return;
  const VectorOperands operands(call.op, call.window());
  const auto check_operand = [&](const SlicedOperand& operand, Use use) {
    if (operand.type == isa::ElementType::i4) return check(operand.extent.range(), use);
    // Runs that follow one another are checked as one.
    AddressRange joined{};
    operands.for_each_run(operand, [&](AddressRange run) {
      if (run.begin != joined.end && joined.end != 0) check(joined, use);
      joined = {run.begin == joined.end ? joined.begin : run.begin, run.end};
    });
    check(joined, use);
  };
  for (const SlicedOperand& source : operands.used()) {
    if (!source.is_immediate) check_operand(source, Use::read);
  }
  check_operand(operands.result, Use::write);
}

void AccessChecker::check(TileAddress address, const MatrixCall& call) {
  const MatrixInstruction& op = call.op;
  const Window window = call.window();
  check({address.value, address.value + op.stored_bytes()}, Use::fetch);
  if (window.empty()) return;
  check(op.b_extent().range(), Use::read);
  if (op.has_weight_scales != 0) check(op.scales_extent().range(), Use::read);

  Extent joined;
  const auto add = [&](int64_t begin, int64_t bytes, Use use) {
    if (joined.begin <= begin && begin <= joined.end) {
      joined.end = std::max(joined.end, begin + bytes);
      return;
    }
    if (joined.bytes() != 0) check(joined.range(), use);
    joined = {begin, begin + bytes};
  };
  const auto finish = [&](Use use) { check(std::exchange(joined, {}).range(), use); };

  thread_local std::vector<int64_t> rows;
  op.list_rows(window, rows);
  const int64_t size = isa::operand_size(op.precision), sum_size = isa::sum_size(op.precision);
  for (int64_t group = 0; group < op.groups; ++group) {
    for (int64_t k = 0; k < op.depth(); k += op.segment_depth) {
      const int64_t first = group * op.group_stride + op.depth_offset(k);
      for (const int64_t row : rows) add(op.a + (first + row) * size, op.segment_depth * size, Use::read);
    }
  }
  finish(Use::read);
  const int64_t sums = op.c_extent(window).begin;
  for (const Use use : {Use::read, Use::write}) {
    if (use == Use::read && op.accumulate == 0) continue;
    for (int64_t group = 0; group < op.groups; ++group) {
      for (int64_t row = 0; row < window.rows; ++row)
        add(sums + (group * op.rows + row) * op.columns * sum_size, window.columns * sum_size, use);
    }
    finish(use);
  }
}

}  // namespace ipusim::sim
