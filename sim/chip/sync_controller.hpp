#pragma once

#include <tlm_utils/simple_target_socket.h>

#include "sim/blocks/transactions.hpp"
#include "sim/chip/barrier.hpp"

namespace ipusim::sim {

/// A chip's barrier, as its model or as RTL.
class SyncController : public sc_core::sc_module {
 public:
  /// One sync is a write of all its SyncArrivals, in tile order, and then the reads.
  tlm_utils::simple_target_socket<SyncController> socket{"socket"};
  enum Port : uint64_t {
    configure_port,  ///< Write a uint32_t: how many tiles are active. Forgets all else.
    arrival_port,    ///< Write SyncArrivals.
    release_port,    ///< Read a SyncRelease.
    released_port,   ///< Read the released TileIds, ascending.
  };
  using SyncRelease = Barrier::Release;

  SyncController(const sc_core::sc_module_name& name, const Machine& machine);

  void use(rtl::Block<rtl::SyncRequest>* block) { block_ = block; }

 private:
  void transport(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  void arrive(std::span<const SyncArrival> arrivals);

  const Machine& machine_;
  Barrier barrier_;
  rtl::Block<rtl::SyncRequest>* block_ = nullptr;
  /// Until the block has been told.
  uint32_t starting_tiles_ = 0;
  SyncRelease release_{};
  std::vector<TileId> released_;
};

}  // namespace ipusim::sim
