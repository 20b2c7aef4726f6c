#include "sim/debug/tile_history.hpp"

#include <algorithm>
#include <utility>

namespace ipusim::sim {
namespace {

constexpr uint32_t history_page_bytes = 4096;
/// A checkpoint is made after so many instructions or inputs.
constexpr int64_t instructions_between_checkpoints = 2'000'000;
constexpr size_t inputs_between_checkpoints = 256;

std::vector<std::byte> saved_state(Core& core) {
  Archive archive;
  archive(core);
  return std::move(archive.written());
}

}  // namespace

TileHistory::TileHistory(DebuggableCore& core, TileId tile)
    : core_(core),
      environment_{core.environment().machine, core.environment().code, core.environment().chip},
      memory_(core.memory().size() + TileMemory::slack_bytes),
      own_twin_(make_core(environment_, tile, std::span(memory_).first(core.memory().size()))) {
  limit_.core = &twin_;
  twin_.add(limit_);
  core.add(*this);
}

void TileHistory::started() {
  checkpoints_.clear();
  inputs_.clear();
  nearby_.reset();
  dropped_inputs_ = bytes_ = 0;
}

void TileHistory::turn_begins(const Core::Turn& turn, std::span<const AddressRange> written) {
  if (!core_.is_repeatable()) return started();
  const size_t number = dropped_inputs_ + inputs_.size();
  const Checkpoint* const last = checkpoints_.empty() ? nullptr : &checkpoints_.back();
  if (last == nullptr || present() - last->position >= instructions_between_checkpoints ||
      number - last->next_input >= inputs_between_checkpoints) {
    bytes_ += checkpoints_.emplace_back(checkpoint_of(core_, number, last)).own_bytes;
  }
  if (turn.release || !written.empty() || is_edited_) {
    Input& input = inputs_.emplace_back(
        Input{present(), turn.release, core_.environment().host_word, {written.begin(), written.end()}});
    for (const AddressRange range : written) {
      const std::byte* const bytes = core_.memory().readable(range);
      input.bytes.insert(input.bytes.end(), bytes, bytes + range.bytes());
    }
    if (std::exchange(is_edited_, false)) input.state = saved_state(core_);
    bytes_ += input.size();
  }
  while (bytes_ > max_bytes && checkpoints_.size() > 1) drop_oldest();
}

TileHistory::Checkpoint TileHistory::checkpoint_of(DebuggableCore& core, size_t next_input, const Checkpoint* before) {
  Checkpoint made{core.retired(), next_input, core.environment().host_word, saved_state(core)};
  const TileMemory& memory = core.memory();
  for (uint32_t offset = 0; offset < memory.size(); offset += history_page_bytes) {
    const AddressRange range{isa::memory_base + offset,
                             isa::memory_base + std::min(memory.size(), offset + history_page_bytes)};
    const std::byte* const bytes = memory.readable(range);
    const Page* const old = before != nullptr ? &before->pages[made.pages.size()] : nullptr;
    const bool is_same = old != nullptr && std::memcmp((*old)->data(), bytes, range.bytes()) == 0;
    made.pages.push_back(is_same ? *old : std::make_shared<std::vector<std::byte>>(bytes, bytes + range.bytes()));
    made.own_bytes += sizeof(Page) + (is_same ? 0 : range.bytes());
  }
  return made;
}

void TileHistory::drop_oldest() {
  checkpoints_.pop_front();
  bytes_ -= checkpoints_.front().own_bytes;
  for (; dropped_inputs_ < checkpoints_.front().next_input; ++dropped_inputs_, inputs_.pop_front())
    bytes_ -= inputs_.front().size();
  nearby_.reset();
}

const TileHistory::Checkpoint& TileHistory::checkpoint_for(int64_t position) const {
  return *std::prev(std::ranges::upper_bound(checkpoints_, position, {}, &Checkpoint::position));
}

void TileHistory::load(const Checkpoint& checkpoint) {
  auto place = memory_.begin();
  for (const Page& page : checkpoint.pages) place = std::ranges::copy(*page, place).out;
  Archive(checkpoint.state)(twin_);
  environment_.host_word = checkpoint.host_word;
  next_input_ = checkpoint.next_input;
}

const TileHistory::Input* TileHistory::next_input() const {
  return next_input_ - dropped_inputs_ < inputs_.size() ? &inputs_[next_input_ - dropped_inputs_] : nullptr;
}

void TileHistory::apply(const Input& input) {
  const std::byte* bytes = input.bytes.data();
  for (const AddressRange range : input.ranges) {
    std::memcpy(twin_.memory().writable(range), bytes, range.bytes());
    bytes += range.bytes();
  }
  if (!input.state.empty()) Archive(input.state)(twin_);
  environment_.host_word = input.host_word;
  if (input.release) twin_.take_turn({.budget = 0, .release = input.release});
}

void TileHistory::seek(int64_t position) {
  constexpr int64_t near = 4096;
  const auto never = [] { return false; };
  const Checkpoint& last = checkpoint_for(position);
  if (nearby_ && nearby_->position <= position && position - nearby_->position <= 4 * near) {
    load(*nearby_);
  } else if (load(last); position - last.position > near) {
    play(position - near, never);
    nearby_ = checkpoint_of(twin_, next_input_, &last);
  }
  play(position, never);
}

void TileHistory::play(int64_t end, const std::function<bool()>& is_stopped) {
  // A turn ends only at a jump backwards, so it can overrun its budget by as many instructions as the memory holds.
  const int64_t overrun = twin_.memory().size() / 4 + 1;
  while (true) {
    const Input* input = next_input();
    for (; input != nullptr && input->position <= twin_.retired(); ++next_input_, input = next_input()) apply(*input);
    if (twin_.retired() >= end || is_stopped() || twin_.last_stop() == Stop::exited) return;

    const bool meets_input = input != nullptr && input->position <= end;
    limit_.position = meets_input ? input->position : end;
    const int64_t left = limit_.position - twin_.retired();
    // The twin stops by itself at the sync before a release.
    const bool stops_itself = meets_input && input->release;
    limit_.is_near = !stops_itself && left <= overrun;
    const int64_t before = twin_.retired();
    try {
      twin_.take_turn({.budget = stops_itself || limit_.is_near ? instructions_between_checkpoints : left - overrun});
    } catch (const Trap&) {
      // The history ends at a fault. But a scalar's float exception traps at the end of any turn, and the core's was
      // later.
      if (twin_.retired() == before) return;
    }
    twin_.console().clear();
  }
}

}  // namespace ipusim::sim
