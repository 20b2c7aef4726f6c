// How observers and the checker are attached to a tile's core, and how its state is saved.

#include "sim/core/tile_core.hpp"
#include "support/at_exit.hpp"

namespace ipusim::sim {

void TileCore::add(TileObserver& observer) {
  observers_.push_back(&observer);
  review_attachments();
}

void TileCore::remove(TileObserver& observer) {
  std::erase(observers_, &observer);
  review_attachments();
}

void TileCore::set_marks(const std::set<uint32_t>& addresses) {
  for (const uint32_t old : std::set(memory_.marks())) memory_.set_mark(old, addresses.contains(old));
  for (const uint32_t address : addresses) memory_.set_mark(address, true);
}

void TileCore::set_checking(const Codelets* codelets) {
  checker_ = codelets != nullptr ? std::make_unique<AccessChecker>(memory_, *codelets) : nullptr;
  written_from_outside_.clear();
  review_attachments();
}

void TileCore::review_attachments() {
  is_checked_ = checker_ != nullptr;
  is_watched_ = is_checked_ || !observers_.empty();
  may_step_ = processor_ != nullptr || peripheral_ != nullptr;
  memory_.note_writes_into(is_watched_ ? &written_from_outside_ : nullptr);
}

void TileCore::check_context() {
  const uint32_t number = context_number();
  // The supervisor's stack lies above the workers'.
  const uint32_t bottom = worker_stack_top_ - number * worker_stack_bytes_;
  const AddressRange stack{bottom, in_worker() ? bottom + worker_stack_bytes_ : isa::memory_base + memory_.size()};
  const bool has_stack = worker_stack_bytes_ != 0 && stack.begin < stack.end && memory_.contains(bottom, stack.bytes());
  const bool is_lowest = number == environment_.machine.tile.workers;
  checker_->enter(number, context(), has_stack ? stack : AddressRange{}, is_lowest ? CheckFinding::nobody : number + 1);
}

Core::Progress TileCore::take_watched_turn(const Turn& turn) {
  for (TileObserver* observer : observers_) observer->turn_begins(turn, written_from_outside_);
  if (is_checked_) checker_->note_written_from_outside(written_from_outside_);
  written_from_outside_.clear();
  // What a peripheral's manager port writes during the turn is still noted.
  if (peripheral_ == nullptr) memory_.note_writes_into(nullptr);
  const AtExit pause([this] {
    review_attachments();
    for (TileObserver* observer : observers_) observer->paused();
  });
  may_step_ |= next_interest(clock_) != no_deadline || is_at_mark();
  return take_plain_turn(turn);
}

Cycles TileCore::next_interest(Cycles now) const {
  Cycles earliest = no_deadline;
  for (const TileObserver* observer : observers_) earliest = std::min(earliest, observer->next_interest(now));
  return earliest;
}

int64_t TileCore::unseen_instructions() {
  if (is_at_mark()) return 0;
  const Cycles now = context_clock(), interest = next_interest(now);
  if (interest == no_deadline) return budget_;
  const Machine::Tile& tile = environment_.machine.tile;
  // A batch ends only at a jump backwards, so it may overrun by a stretch of straight code.
  const int64_t overrun = memory_.code_end() / 4 + 4096;
  return (interest - now).value / (tile.workers * tile.divide_issues) - overrun;
}

void TileCore::archive(Archive& archive) {
  for (Context* context : {&supervisor_, &worker_}) {
    archive(context->pc, context->fflags, context->frm, context->x, context->f);
    archive.require(context->x[0] == 0 && context->fflags < 32 && context->frm < 8);
  }
  archive(clock_, workers_end_, worker_clock_, retired_, retired_when_reported_, unreported_.amounts, sync_,
          sync_group_, float_traps_, io_tile_, worker_stack_top_, worker_stack_bytes_, random_, exit_code_,
          steady_.is_declared, launch_.entry, launch_.argument, launch_.count, launch_.current);
  archive.up_to(last_stop_, Stop::access);
  archive.require(launch_.count <= environment_.machine.tile.workers);
  if (!archive.is_reading()) return;
  memory_.forget_code();
  supersteps_.clear();
  if (!is_checked_) return;
  checker_->restore();
  check_context();
}

}  // namespace ipusim::sim
