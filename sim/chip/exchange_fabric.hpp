#pragma once

#include <tlm_utils/multi_passthrough_initiator_socket.h>
#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

#include <map>
#include <unordered_map>

#include "sim/blocks/core.hpp"
#include "sim/chip/exchange_port.hpp"
#include "sim/chip/exchange_schedule.hpp"
#include "sim/chip/external_transfers.hpp"

namespace ipusim::sim {

/// A tile's part in one exchange.
struct Participant {
  TileId tile;
  /// What `ExchangeFabric::collect` returned.
  uint64_t list_hash;
  /// Set by `ExchangeFabric::exchange`: when the tile goes on.
  Cycles end;
};

/// A chip's interconnect. An exchange is `collect` for each tile, then `exchange`, then `deliver` for each tile.
/// The per-tile calls may run in parallel for tiles that are `direct`, which keeps a tile's data in one core's cache.
class ExchangeFabric : public sc_core::sc_module {
 public:
  /// To each tile's SRAM, in tile order.
  tlm_utils::multi_passthrough_initiator_socket<ExchangeFabric> tiles{"tiles"};
  /// From the DMA engine. Addresses are `dma_address`.
  tlm_utils::simple_target_socket<ExchangeFabric> dma{"dma"};
  ExternalTransfers external;

  static uint64_t dma_address(TileId tile, uint64_t address) { return uint64_t{tile.value} << 32 | address; }

  ExchangeFabric(const sc_core::sc_module_name& name, const Machine& machine, ChipId chip);

  /// Asks for the replacement of a tile's port.
  void attach(blocks::Replacements& replacements, TileId tile);

  /// Prepares the ports of the first `count` tiles for a new program.
  void connect(uint32_t count);
  [[nodiscard]] bool direct(TileId tile) const { return ports_[tile.value].direct(); }
  [[nodiscard]] bool all_direct() const { return all_direct_; }
  [[nodiscard]] bool uses_gateway(TileId tile) const { return ports_[tile.value].uses_gateway(); }

  uint64_t collect(TileId tile, const SyncOperands& sync, Cycles arrival, MessageArena::Cursor& cursor) {
    ExchangePort& port = ports_[tile.value];
    if (port.rtl != nullptr) port.rtl->set_cycle(arrival);
    return port.collect(sync.list, sync.list_bytes, bank_, arenas_[bank_], cursor);
  }

  using Outcome = ExternalTransfers::Outcome;
  /// At a sync of the chips in `group`, all of them do this before any does its `exchange`. Throws Trap.
  void post_link_messages(std::span<Participant> participants, Cycles release, uint64_t group);
  /// Times the exchange that starts at `release`, and moves its data off and onto the chip. Throws Trap.
  Outcome exchange(std::span<Participant> participants, Cycles release, uint64_t group);

  void warm(TileId tile) const { ports_[tile.value].warm(); }
  void deliver(TileId tile) { ports_[tile.value].deliver(ports_, 1 - bank_); }

 private:
  /// How long each participant's descriptors took in its port's replacement. It is empty if the model's times hold.
  using Durations = std::vector<std::vector<Cycles>>;

  const ExchangeSchedule& schedule_for(std::span<const Participant> participants, Cycles release);
  const ExchangeSchedule& cached_schedule(std::span<const Participant> participants, const Durations& durations);
  /// Sets the participants' ends, and returns those that also reach beyond the chip.
  std::vector<ExternalTransfers::Party> time_on_chip(const ExchangeSchedule& schedule,
                                                     std::span<Participant> participants, Cycles release);
  void forward_dma(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  void invalidate_dmi(int tile, sc_dt::uint64 first, sc_dt::uint64 last);

  const Machine& machine_;
  ChipId chip_;
  std::vector<ExchangePort> ports_;
  std::map<TileId, RtlPort> rtl_ports_;
  bool all_direct_ = true;
  size_t bank_ = 0;
  std::array<MessageArena, 2> arenas_;
  /// By a hash of all the lists, so an overwritten list is timed afresh.
  std::unordered_map<uint64_t, ExchangeSchedule> schedules_;
  size_t scheduled_lists_ = 0;
};

}  // namespace ipusim::sim
