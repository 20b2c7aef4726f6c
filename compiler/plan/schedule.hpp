#pragma once

#include "compiler/plan/memory_budget.hpp"
#include "compiler/plan/plan.hpp"

namespace ipusim::compiler {

/// A step's place in the schedule. Only the order of two of them has a meaning.
using StepIndex = int64_t;
constexpr StepIndex before_all_steps = -1;

/// Puts tasks in steps, and decides which exchanges and transfers share one. The planner first notes the data that a
/// task reads, and then calls the function for its kind of step. That function writes its decision into the task, and
/// returns the step after which the task is done.
class Schedule {
 public:
  /// `tiles` includes the I/O tiles.
  Schedule(const MemoryBudget& memory, int64_t tiles) : memory_(memory), received_(tiles) {}

  [[nodiscard]] StepIndex last_step() const { return last_step_; }
  /// Whether a transfer is waiting for a later one. What it reads must not change meanwhile.
  [[nodiscard]] bool has_waiting_transfers() const { return !waiting_.empty(); }
  /// Keeps the next exchange from joining an earlier one.
  void close_exchange() { open_exchange_.reset(); }

  /// The task reads data, in place or not, that step `ready` made.
  void note_use(StepIndex ready) { used_ready_ = std::max(used_ready_, ready); }
  /// The task's exchange sends data that step `ready` made.
  void note_send(StepIndex ready, bool from_io_tile);
  void note_receive(TileId tile, int64_t bytes);

  /// Schedules only the on-chip exchange. It joins the latest one if its sources were ready by then and memory allows.
  /// With `overwrites`, the steps since that exchange may still need what the receivers hold.
  StepIndex exchange(Task& task, bool overwrites = false);
  StepIndex compute(Task& task);
  /// No exchange is joined across control flow.
  StepIndex control(Task& task);

  /// A task's transfers to or from something beyond the chip.
  struct Transfer {
    isa::DescriptorKind kind;
    /// The number of the stream or remote buffer. Transfers over links leave it out.
    std::optional<uint32_t> peer;
    bool on_io_tiles = false;
  };

  /// With `waits`, the transfer goes in the step of the next one that does not wait, and the result has no meaning.
  /// Otherwise it joins the step before, if that holds the same kind of transfer with other streams or buffers.
  StepIndex transfer(Task& task, const Transfer& transfer, bool waits);

 private:
  StepIndex add_step();

  const MemoryBudget& memory_;
  StepIndex last_step_ = before_all_steps;
  /// Those of the last step. It is empty if that is another kind of step.
  std::vector<Transfer> last_transfers_;
  std::vector<Transfer> waiting_;

  // What has been noted since the last call of `exchange`.
  bool sends_ = false;
  bool reaches_io_tiles_ = false;
  StepIndex sent_ready_ = before_all_steps;
  StepIndex used_ready_ = before_all_steps;
  /// In bytes, for each tile.
  std::vector<int64_t> received_;

  /// The latest on-chip exchange, if it may still be joined.
  std::optional<StepIndex> open_exchange_;
  /// A bound on the bytes that joining has added to what one tile receives in that exchange.
  int64_t joined_bytes_ = 0;
};

}  // namespace ipusim::compiler
