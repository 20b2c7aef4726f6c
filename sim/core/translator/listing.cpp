#include "sim/core/translator/listing.hpp"

#include <algorithm>
#include <array>

#include "sim/core/architecture/floating_point.hpp"
#include "spec/isa/extension.hpp"

namespace ipusim::sim::translator {
namespace {

bool within(Op op, Op first, Op last) { return op >= first && op <= last; }

/// How much each register would gain from being in the host's.
struct Uses {
  std::array<int64_t, discard_register + 1> x{}, f{};

  void add(const Instruction& i, int64_t weight) {
    if (within(i.op, Op::fadd_s, Op::float_h)) return add_float(i, weight);
    if (!within(i.op, Op::lui, Op::fsh) || i.op == Op::fence) return;
    const bool reads_rs2 =
        within(i.op, Op::beq, Op::bgeu) || within(i.op, Op::sb, Op::sw) || within(i.op, Op::add, Op::remu);
    if (i.op >= Op::jalr) x[i.rs1] += weight;
    if (reads_rs2) x[i.rs2] += weight;
    if (i.op == Op::fsw || i.op == Op::fsh) {
      f[i.rs2] += weight;
    } else if (!within(i.op, Op::beq, Op::bgeu) && !within(i.op, Op::sb, Op::sw)) {
      (i.op >= Op::flw ? f : x)[i.rd] += weight;
    }
  }

  void add_float(const Instruction& i, int64_t weight) {
    const FloatOp op = i.float_op();
    const bool fused = op >= FloatOp::madd && op <= FloatOp::nmadd;
    const bool two_sources = op <= FloatOp::div || fused || (op >= FloatOp::sgnj && op <= FloatOp::le);
    const bool from_integer = op == FloatOp::from_int || op == FloatOp::from_uint || op == FloatOp::move_from_int;
    const bool to_integer =
        op == FloatOp::to_int || op == FloatOp::to_uint || (op >= FloatOp::eq && op <= FloatOp::move_to_int);
    (from_integer ? x : f)[i.rs1] += weight;
    (to_integer ? x : f)[i.rd] += weight;
    if (two_sources) f[i.rs2] += weight;
    if (fused) f[i.rs3()] += weight;
  }
};

std::vector<uint8_t> busiest(std::span<const int64_t> uses, uint8_t first) {
  std::vector<uint8_t> order;
  for (uint8_t number = first; number < discard_register; ++number) {
    if (uses[number] > 0) order.push_back(number);
  }
  std::ranges::stable_sort(order, std::greater(), [&](uint8_t number) { return uses[number]; });
  return order;
}

}  // namespace

Listing::Listing(std::span<const std::shared_ptr<const CodePage>> pages, uint32_t bytes_of_memory)
    : memory_bytes(bytes_of_memory), code_end(static_cast<uint32_t>(pages.size()) * CodePage::bytes) {
  const uint32_t first_page = std::ranges::find_if(pages, [](auto& page) { return page != nullptr; }) - pages.begin();
  first_address = isa::memory_base + first_page * CodePage::bytes;
  for (uint32_t offset = first_page * CodePage::bytes; offset < std::min(code_end, memory_bytes); offset += 4) {
    const auto& page = pages[offset / CodePage::bytes];
    lines.push_back({page ? &page->instructions[offset % CodePage::bytes / 4] : nullptr});
  }

  // A loop lasts until the last jump back to its head.
  std::vector<size_t> loop_ends(lines.size());
  for (size_t line = 0; line < lines.size(); ++line) {
    const Instruction* i = lines[line].instruction;
    if (i == nullptr) continue;
    const bool calls = starts_call(line);
    if (!calls && i->op != Op::jal && !within(i->op, Op::beq, Op::bgeu)) continue;
    const uint32_t target = address_of(line) + i->word() + (calls ? lines[line + 1].instruction->word() : 0);
    if (!has(target)) continue;
    Line& head = lines[line_at(target)];
    head.is_target = true;
    if (calls || line_at(target) > line || (i->op == Op::jal && i->rd != discard_register)) continue;
    head.heads_loop = true;
    loop_ends[line_at(target)] = line;
  }

  Uses uses;
  std::vector<size_t> open_loops;
  for (size_t line = 0; line < lines.size(); ++line) {
    constexpr size_t deepest = 5;
    std::erase_if(open_loops, [&](size_t end) { return end < line; });
    if (lines[line].heads_loop && open_loops.size() < deepest) open_loops.push_back(loop_ends[line]);
    if (const Instruction* i = lines[line].instruction) {
      uses.add(*i, int64_t{1} << 3 * open_loops.size());
      uses_floats |= within(i->op, Op::fadd_s, Op::float_h);
    }
  }
  integers = busiest(uses.x, 1);
  floats = busiest(uses.f, 0);
}

bool Listing::starts_call(size_t line) const {
  const Instruction& first = *lines[line].instruction;
  if (first.op != Op::auipc || !has(address_of(line + 1))) return false;
  const Instruction& second = *lines[line + 1].instruction;
  return second.op == Op::jalr && second.rs1 == first.rd;
}

}  // namespace ipusim::sim::translator
