#pragma once

#include <tlm_utils/simple_target_socket.h>

#include "sim/blocks/replacements.hpp"
#include "sim/chip/barrier.hpp"

namespace ipusim::sim {

/// A chip's barrier, as its model or as a replacement.
class SyncController : public sc_core::sc_module {
 public:
  /// It takes the transactions of spec/sync_port.hpp.
  tlm_utils::simple_target_socket<SyncController> socket{"socket"};

  SyncController(const sc_core::sc_module_name& name, const Machine& machine);

  void attach(blocks::Replacements& replacements, ChipId chip) {
    block_ = replacements.block(chip, std::nullopt, make_sync_model);
  }

  void archive(Archive& archive) { archive(barrier_); }

 private:
  void transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  // These return false if the data is not of the size or the range that the address takes.
  bool write_active_tiles(std::span<const std::byte> data);
  bool write_arrivals(std::span<const std::byte> data);
  bool read_release(std::span<std::byte> data) const;
  bool read_released_tiles(std::span<std::byte> data) const;
  void arrive();

  const Machine& machine_;
  Barrier barrier_;
  blocks::Block<blocks::SyncRequest>* block_ = nullptr;
  uint32_t active_tiles_ = 0;
  /// A replacement learns of a program's start with the first sync.
  bool is_first_sync_ = false;
  std::vector<SyncArrival> arrivals_;
  Barrier::Release release_{};
  std::vector<TileId> released_;
};

}  // namespace ipusim::sim
