#include "compiler/plan/schedule.hpp"

#include <algorithm>
#include <utility>

namespace ipusim::compiler {

void Schedule::note_send(StepIndex ready, bool from_io_tile) {
  sends_ = true;
  sent_ready_ = std::max(sent_ready_, ready);
  reaches_io_tiles_ |= from_io_tile;
}

void Schedule::note_receive(TileId tile, int64_t bytes) {
  received_[tile.value] += bytes;
  reaches_io_tiles_ |= memory_.is_io_tile(tile);
}

StepIndex Schedule::exchange(Task& task, bool overwrites) {
  const StepIndex used = std::exchange(used_ready_, before_all_steps);
  if (!std::exchange(sends_, false)) return used;
  const StepIndex sent = std::exchange(sent_ready_, before_all_steps);
  // An exchange with I/O tiles stays on its own, so that neither set of tiles waits for the other before it must.
  const bool alone = std::exchange(reaches_io_tiles_, false);
  joined_bytes_ += std::ranges::max(received_);
  std::ranges::fill(received_, 0);

  task.joins_exchange = open_exchange_ && !alone && sent < *open_exchange_ && joined_bytes_ <= memory_.early_bytes() &&
                        (!overwrites || *open_exchange_ == last_step_);
  if (!task.joins_exchange) {
    open_exchange_ = add_step();
    joined_bytes_ = 0;
  }
  const StepIndex step = open_exchange_.value();
  if (alone) open_exchange_.reset();
  return std::max(step, used);
}

StepIndex Schedule::compute(Task& task) {
  exchange(task);
  return add_step();
}

StepIndex Schedule::control(Task& task) {
  exchange(task);
  open_exchange_.reset();
  return add_step();
}

StepIndex Schedule::transfer(Task& task, const Transfer& transfer, bool waits) {
  waiting_.push_back(transfer);
  if (waits) {
    task.transfer_step = TransferStep::with_next;
    return before_all_steps;
  }
  const StepIndex ready = exchange(task);
  const auto compatible = [&](const Transfer& other) {
    return transfer.peer && other.kind == transfer.kind && other.peer != transfer.peer &&
           other.on_io_tiles == transfer.on_io_tiles;
  };
  if (waiting_.size() == 1 && ready < last_step_ && !last_transfers_.empty() &&
      std::ranges::all_of(last_transfers_, compatible)) {
    task.transfer_step = TransferStep::with_previous;
  } else {
    add_step();
  }
  last_transfers_.insert(last_transfers_.end(), waiting_.begin(), waiting_.end());
  waiting_.clear();
  return last_step_;
}

StepIndex Schedule::add_step() {
  last_transfers_.clear();
  return ++last_step_;
}

}  // namespace ipusim::compiler
