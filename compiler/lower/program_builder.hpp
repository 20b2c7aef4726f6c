#pragma once

#include <map>

#include "compiler/lower/layout.hpp"
#include "compiler/tile/tile_program.hpp"

namespace ipusim::compiler {

/// The index of the step that makes some data.
using StepIndex = int64_t;
constexpr StepIndex before_all_steps = -1;

/// Appends buffers and steps to a tile program. It joins exchanges where it can, and balances lasting data.
class ProgramBuilder {
 public:
  /// `persistent_bytes` is the total of the weights and variables to come. A frugal program takes more cycles to
  /// need less memory.
  ProgramBuilder(const Machine& machine, int64_t persistent_bytes, bool frugal);

  [[nodiscard]] const Machine& machine() const { return machine_; }
  [[nodiscard]] TileProgram& program() { return program_; }
  [[nodiscard]] const TileProgram& program() const { return program_; }
  /// The I/O tiles come after those of `machine`.
  [[nodiscard]] bool is_io_tile(TileId tile) const { return tile.value >= machine_.chip.tiles; }
  /// What one operation may take of a tile's memory.
  [[nodiscard]] int64_t working_bytes() const { return working_bytes_; }
  /// A single buffer is larger than a tile, so there is no point in going on.
  [[nodiscard]] bool hopeless() const { return hopeless_; }

  LabelId add_label(const std::string& text);
  /// Names the buffers and steps added from now on.
  void set_label(const std::string& text) { label_ = add_label(text); }

  BufferId buffer(TileId tile, int64_t bytes) { return add_buffer({tile, label_, bytes}); }
  BufferId persistent_buffer(TileId tile, int64_t bytes, LabelId label);

  /// The tile with the least lasting data among `users`; or among all, if that would take it well past the average.
  [[nodiscard]] TileId home_for(std::span<const TileId> users, int64_t bytes) const;

  /// For a layout on the first tiles. In a frugal program these take turns round the chip, as otherwise the first tiles
  /// would hold the code of every small operation.
  Layout deal(Layout layout);
  /// Four bytes that hold `bits` from the start.
  BufferId literal(TileId tile, uint32_t bits);

  /// `values` has one for each replica.
  ReplicaWord replica_word(std::vector<uint32_t> values);

  /// Queues a multicast for the next `flush`. Its sources were made by step `ready` or earlier.
  void queue(Multicast multicast, StepIndex ready);

  /// The next step reads data, in place or not, that step `ready` made.
  void note_use(StepIndex ready) { used_ready_ = std::max(used_ready_, ready); }

  /// Adds the queued multicasts to the latest exchange if their sources were ready by then, and else as a new one.
  /// With `overwrites`, steps since that exchange may still need what the receivers hold.
  /// Returns the step after which all the data noted or queued is there.
  StepIndex flush(bool overwrites = false);

  /// Flushes first.
  StepIndex compute(std::vector<Vertex> vertices, int64_t flops = 0);

  /// Flushes first. Joins the step before if that is the same kind of transfer, with other peers.
  StepIndex transfer(std::vector<ExternalTransfer> transfers);

  /// Flushes first. An exchange between the chips of a sync group.
  StepIndex link(std::vector<ExternalTransfer> transfers, std::array<ReplicaWord, 2> group);
  /// While this is set, those two only collect their transfers, for the step of the first call after it.
  void hold_transfers(bool hold) { holding_ = hold; }
  /// No exchange is joined across control flow.
  StepIndex control(Control control);

 private:
  BufferId add_buffer(const Buffer& buffer);
  /// Puts the held transfers before these. False if they are all to be held.
  bool release(std::vector<ExternalTransfer>& transfers);
  StepIndex add_step(decltype(Step::action) action);
  [[nodiscard]] StepIndex last_step() const { return std::ssize(program_.steps) - 1; }

  const Machine& machine_;
  TileProgram program_;
  LabelId label_ = 0;
  int64_t fair_share_;
  int64_t working_bytes_;
  int64_t join_limit_;
  bool hopeless_ = false;
  bool frugal_;
  uint32_t next_dealt_ = 0;
  std::vector<int64_t> persistent_bytes_;
  std::map<uint32_t, size_t> literal_tensors_;
  std::map<std::pair<TileId, uint32_t>, BufferId> literals_;

  std::map<std::vector<uint32_t>, ReplicaWord> replica_words_;

  bool holding_ = false;
  std::vector<ExternalTransfer> held_;
  std::vector<Multicast> queued_;
  StepIndex queued_ready_ = before_all_steps;
  StepIndex used_ready_ = before_all_steps;
  /// The latest on-chip exchange that may still be joined, and how much that has added to what a tile receives.
  std::optional<StepIndex> open_exchange_;
  int64_t joined_bytes_ = 0;
};

}  // namespace ipusim::compiler
