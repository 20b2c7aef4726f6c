#include "sim/core/supersteps/superstep_compiler.hpp"

#include <bit>
#include <limits>

namespace ipusim::sim {
namespace {

constexpr int64_t first_patience = 4096;
constexpr int64_t patience_for_call = 64;
/// A call is merged past at most so many others, which bounds the time that testing for conflicts takes.
constexpr size_t most_calls_passed = 64;
constexpr size_t most_parts = std::numeric_limits<uint16_t>::max();
constexpr size_t header_words = sizeof(Superstep) / 4;

/// Padding can only make equal operations seem to differ, and then they are merely not merged.
template <typename Operation>
bool have_same_bytes(const Operation& one, const Operation& other) {
  return std::memcmp(std::as_bytes(std::span(&one, 1)).data(), std::as_bytes(std::span(&other, 1)).data(),
                     sizeof(other)) == 0;
}

}  // namespace

void SuperstepCompiler::begin(const Context& supervisor) {
  has_given_up_ = false;
  patience_ = first_patience;
  entry_.pc = supervisor.pc;
  entry_.x = supervisor.x;
  reads_ = writes_ = group_writes_ = 0;
  for (AddressSet* set : {&loaded_, &loaded_unknown_, &stored_, &forgotten_}) set->clear();
  old_bytes_.clear();
  tasks_.clear();
  amounts_.clear();
  vertices_.clear();
}

void SuperstepCompiler::note_registers(const Instruction& i) {
  const auto among = [&](Op first, Op last) { return i.op >= first && i.op <= last; };
  // The discard register falls out of the 32 bits.
  const auto bit = [](uint32_t number) { return static_cast<uint32_t>(uint64_t{1} << number) & ~1U; };
  const bool has_no_result = among(Op::beq, Op::bgeu) || among(Op::sb, Op::sw) || i.op == Op::fence;
  uint32_t sources = 0;
  if (i.op >= Op::jalr && i.op != Op::fence) sources |= bit(i.rs1);
  if ((has_no_result && i.op != Op::fence) || among(Op::add, Op::and_) || among(Op::mul, Op::remu))
    sources |= bit(i.rs2);
  if (i.op >= Op::start) sources |= bit(i.rs2) | bit(i.rs3());
  reads_ |= sources & ~writes_;
  if (among(Op::lui, Op::remu) && !has_no_result) writes_ |= bit(i.rd);
}

void SuperstepCompiler::note_unknown_load(AddressRange range, const TileMemory& memory) {
  stored_.for_each_gap(range, [&](AddressRange part) {
    if (memory.knows_any(part)) give_up();
    loaded_unknown_.add(part);
  });
}

void SuperstepCompiler::note_store(AddressRange range, const std::byte* old_bytes) {
  if (!forgotten_.empty()) forgotten_.remove(range);
  if (stored_.contains(range)) return;
  std::memcpy(&old_bytes_.emplace_back(OldBytes{range}).bytes, old_bytes, range.bytes());
  stored_.add(range);
}

void SuperstepCompiler::note_worker(uint32_t index) {
  if (index == 0) vertex_task_ = tasks_.size();
  partner_ = vertex_task_;
}

/// Makes the call a part of an earlier task, if that has the slice before it and nothing since is in the way.
template <typename Call>
bool SuperstepCompiler::merge(const Call& call, const Footprints& footprints, size_t index) {
  if (index >= tasks_.size() || tasks_.size() - index > most_calls_passed || footprints.is_sequential) return false;
  Task& task = tasks_[index];
  Call* earlier = std::get_if<Call>(&task.call);
  if (earlier == nullptr || task.footprints.is_sequential || earlier->is_misled != call.is_misled ||
      uint64_t{earlier->slice.first} + earlier->slice.count != call.slice.first ||
      !have_same_bytes(earlier->op, call.op)) {
    return false;
  }
  const auto is_in_the_way = [&](const Task& other) { return footprints.conflicts_with(other.footprints); };
  if (std::ranges::any_of(std::span(tasks_).subspan(index), is_in_the_way)) return false;
  earlier->slice.count += std::min(call.slice.count, ~earlier->slice.count);
  task.footprints.join(footprints);
  return true;
}

template <typename Call>
void SuperstepCompiler::note_call(const Call& call, bool in_worker) {
  patience_ += patience_for_call;
  const Footprints footprints = footprints_of(call);
  if (!in_worker || !merge(call, footprints, partner_++)) tasks_.push_back({call, footprints});
  if (tasks_.size() > most_parts) give_up();
}
template void SuperstepCompiler::note_call(const VectorCall&, bool);
template void SuperstepCompiler::note_call(const MatrixCall&, bool);

void SuperstepCompiler::note_activity(const Activity& activity) {
  // An amount has 56 bits, which is more than a tile can do in the 2^32 cycles that a superstep may take.
  activity.for_each([&](Count count, int64_t amount) {
    amounts_.push_back(
        {static_cast<uint32_t>(amount), static_cast<uint32_t>(amount >> 32), static_cast<uint8_t>(count)});
  });
}

void SuperstepCompiler::note_vertex(Cycles begin, Cycles end, uint32_t argument) {
  vertices_.push_back({static_cast<uint32_t>(begin.value), static_cast<uint32_t>(end.value), argument,
                       static_cast<uint32_t>(amounts_.size())});
}

/// If they do not, the calls can all be made first and the stores after them, and no guard is a unit's result.
bool SuperstepCompiler::units_meet_scalars() const {
  return std::ranges::any_of(tasks_, [&](const Task& task) {
    const AddressRange result = task.footprints.result.range;
    const auto is_stored = [&](const Footprint& source) { return stored_.overlaps(source.range); };
    return loaded_.overlaps(result) || loaded_unknown_.overlaps(result) || stored_.overlaps(result) ||
           std::ranges::any_of(task.footprints.sources, is_stored);
  });
}

template <typename Part>
void SuperstepCompiler::append(const Part& part) {
  static_assert(sizeof(Part) % 4 == 0 && std::is_trivially_copyable_v<Part>);
  words_.resize(words_.size() + sizeof(Part) / 4);
  std::memcpy(&words_[words_.size() - sizeof(Part) / 4], &part, sizeof(Part));
}

size_t SuperstepCompiler::append_guards(const TileMemory& memory) {
  // Commands have a few fields that nothing reads. One hash of them all is quicker than a hash of each stretch.
  constexpr uint32_t widest_gap = 32;
  const auto is_unchanged = [&](AddressRange gap) {
    const auto writes_it = [&](const Task& task) { return task.footprints.result.range.overlaps(gap); };
    return memory.knows(gap) && !stored_.overlaps(gap) && std::ranges::none_of(tasks_, writes_it);
  };
  size_t count = 0;
  for (auto next = loaded_.begin(); next != loaded_.end(); ++count) {
    AddressRange guard = *next++;
    while (next != loaded_.end() && next->begin - guard.end <= widest_gap && is_unchanged({guard.end, next->begin}))
      guard.end = next++->end;
    append(guard);
  }
  return count;
}

size_t SuperstepCompiler::append_operands(const TileMemory& memory) {
  constexpr size_t most = 6;
  AddressSet operands;
  const auto add = [&](AddressRange range) {
    if (range.bytes() != 0 && operands.size() < most && memory.knows(range) && !memory.shares_any(range))
      operands.add(range);
  };
  for (const Task& task : tasks_) {
    for (const Footprint& source : task.footprints.sources) add(source.range);
    add(task.footprints.result.range);
  }
  for (const AddressRange range : operands) append(range);
  return operands.size();
}

/// Exchanges the bytes that stores replaced with what is in their place. Done backwards, that undoes the stores.
void SuperstepCompiler::swap_old_bytes(TileMemory& memory, bool backwards) {
  for (size_t i = 0; i < old_bytes_.size(); ++i) {
    OldBytes& old = old_bytes_[backwards ? old_bytes_.size() - 1 - i : i];
    std::byte* const place = memory.storage(old.range.begin);
    std::swap_ranges(place, place + old.range.bytes(), reinterpret_cast<std::byte*>(&old.bytes));
  }
}

/// It leaves the stores undone.
size_t SuperstepCompiler::append_stores(TileMemory& memory) {
  const size_t first = words_.size();
  for (const AddressRange range : stored_) {
    append(range);
    const size_t place = words_.size();
    words_.resize(place + ceil_div(range.bytes(), 4));
    std::memcpy(&words_[place], memory.storage(range.begin), range.bytes());
  }
  swap_old_bytes(memory, true);

  // A loop that has put its state back as it found it needs no stores.
  size_t count = 0, kept = first, next = first;
  for (const AddressRange range : stored_) {
    const size_t words = sizeof(range) / 4 + ceil_div(range.bytes(), 4);
    const uint32_t* const values = &words_[next + sizeof(range) / 4];
    if (!loaded_.contains(range) || std::memcmp(values, memory.storage(range.begin), range.bytes()) != 0) {
      std::memmove(&words_[kept], &words_[next], 4 * words);
      kept += words;
      ++count;
    }
    next += words;
  }
  words_.resize(kept);
  return count;
}

const Superstep* SuperstepCompiler::finish(Superstep::End end, const Context& supervisor, TileMemory& memory) {
  const bool fits = std::max({loaded_.size(), loaded_unknown_.size(), stored_.size(), forgotten_.size(),
                              amounts_.size(), vertices_.size()}) <= most_parts &&
                    std::in_range<uint32_t>(end.cycles.value);
  const auto is_forgotten = [&](AddressRange range) { return loaded_.overlaps(range); };
  if (has_given_up_ || !fits || units_meet_scalars() || std::ranges::any_of(forgotten_, is_forgotten)) return nullptr;

  end.group_writes = group_writes_;
  Superstep header{.reads = reads_, .writes = writes_, .end = end};
  words_.resize(header_words);
  header.guards = static_cast<uint16_t>(append_guards(memory));
  header.unknown_guards = static_cast<uint16_t>(loaded_unknown_.size());
  for (const AddressRange range : loaded_unknown_) append(range);
  header.operands = static_cast<uint16_t>(append_operands(memory));
  for (uint32_t mask = writes_; mask != 0; mask &= mask - 1) append(supervisor.x[std::countr_zero(mask)]);
  header.calls = static_cast<uint16_t>(tasks_.size());
  for (const Task& task : tasks_) {
    append(task.call.index() == 0 ? Superstep::CallKind::vector : Superstep::CallKind::matrix);
    std::visit([&](const auto& call) { append(call); }, task.call);
  }
  header.stores = static_cast<uint16_t>(append_stores(memory));
  header.forgotten = static_cast<uint16_t>(forgotten_.size());
  for (const AddressRange range : forgotten_) append(range);
  header.amounts = static_cast<uint16_t>(amounts_.size());
  for (const Superstep::Amount& amount : amounts_) append(amount);
  header.vertices = static_cast<uint16_t>(vertices_.size());
  for (const Superstep::Vertex& vertex : vertices_) append(vertex);
  header.words = static_cast<uint32_t>(words_.size() - header_words);

  auto* const result = new (words_.data()) Superstep(header);
  const auto is_known = [&](AddressRange range) { return memory.knows_any(range); };
  // The signature is that of the state at the release, and this one must differ from it in nothing that it hashes.
  const bool has_signature = std::ranges::none_of(loaded_unknown_, is_known);
  result->signature = result->signature_in(entry_, memory);
  swap_old_bytes(memory, false);
  return has_signature ? result : nullptr;
}

}  // namespace ipusim::sim
