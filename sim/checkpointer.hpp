#pragma once

#include "sim/device_parts.hpp"

namespace ipusim::sim {

/// Makes the device's part of a checkpoint in the DMA engine's buffer, and loads one from there.
///
/// The first piece has all the small state. Then come a piece for each tile of the active chips, and those of the
/// streaming memory. The host's addresses and settings are not in it: the registers give those to a restored run.
class Checkpointer {
 public:
  Checkpointer(const Machine& machine, const DeviceParts& parts);

  /// Why the last fault `bad_checkpoint` came.
  [[nodiscard]] const std::string& complaint() const { return complaint_; }

 private:
  /// Turns an InputError into a Trap.
  void attempt(void (Checkpointer::*action)());
  void save();
  void load();
  void archive_state(Archive& archive, uint64_t& remote_pieces);
  /// The tiles of the active chips are numbered one after another.
  void archive_tile(Archive& archive, size_t number);
  [[nodiscard]] size_t tile_count() const { return parts_.scheduler.started_chips() * machine_.chip.tiles; }
  [[nodiscard]] bool is_timing_only() const { return parts_.chips[0]->here()->core({}).memory().is_timing_only(); }

  const Machine& machine_;
  DeviceParts parts_;
  std::string complaint_;
};

}  // namespace ipusim::sim
