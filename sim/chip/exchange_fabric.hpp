#pragma once

#include <tlm_utils/multi_passthrough_initiator_socket.h>
#include <tlm_utils/simple_initiator_socket.h>
#include <tlm_utils/simple_target_socket.h>

#include <map>

#include "sim/chip/exchange_port.hpp"
#include "sim/chip/external_transfers.hpp"

namespace ipusim::sim {

/// A chip's interconnect. An exchange is `collect` for each tile, then `begin`, `exchange`, and `deliver` for each
/// tile. The per-tile calls may run in parallel for tiles that are `direct`, which keeps a tile's data in one core's
/// cache.
class ExchangeFabric : public sc_core::sc_module {
 public:
  /// To each tile's SRAM, in tile order.
  tlm_utils::multi_passthrough_initiator_socket<ExchangeFabric> tiles{"tiles"};
  /// From the DMA engine. Addresses are `dma_address`.
  tlm_utils::simple_target_socket<ExchangeFabric> dma{"dma"};
  ExternalTransfers external;

  /// A tile's part in one exchange.
  struct Participant {
    TileId tile;
    /// What `collect` returned.
    uint64_t list_hash;
  };
  using Outcome = ExternalTransfers::Outcome;

  static uint64_t dma_address(TileId tile, uint64_t address) { return uint64_t{tile.value} << 32 | address; }

  /// If the tiles are `watched`, a user's modules are between them and the fabric. Those may hold DMI pointers, so
  /// every byte is then written to its tile, in the order of the lists.
  ExchangeFabric(const sc_core::sc_module_name& name, const Machine& machine, ChipId chip, ExchangePlans& plans,
                 bool watched);

  /// Asks for the replacement of a tile's port.
  void attach(blocks::Replacements& replacements, TileId tile);

  /// Prepares the ports of these tiles, which are the first, for a new program.
  void connect(std::span<Core* const> cores);
  [[nodiscard]] bool direct(TileId tile) const { return ports_[tile.value].direct(); }
  [[nodiscard]] bool all_direct() const { return all_direct_; }

  /// Where a thread that calls `collect` puts the messages. It is valid until the next `exchange`.
  Arena::Cursor message_cursor() { return Arena::Cursor(arenas_[bank_]); }
  ExchangePort::Collected collect(TileId tile, const Core::Progress& progress, Arena::Cursor& cursor) {
    ExchangePort& port = ports_[tile.value];
    if (port.rtl != nullptr) port.rtl->set_cycle(progress.clock);
    return port.collect(progress.sync, progress.list, cursor, messages_[bank_].sent[tile.value]);
  }

  /// The tiles of the next exchange, in order. The chip fills this in, and then calls `begin`.
  std::vector<Participant> participants;
  void begin();
  /// Whether `plan` has work to do that makes no SystemC call, and that any thread may therefore do beforehand.
  [[nodiscard]] bool can_be_planned_ahead() const { return plan_ == nullptr && all_direct_; }
  /// Exchanges with the same key have the same plan.
  [[nodiscard]] uint64_t plan_key() const { return key_; }
  /// Validates and decodes the exchange, unless that has been done. Throws Trap.
  const ExchangePlan& plan();

  /// At a sync of the chips in `group`, all of them do this before any does its `exchange`. Throws Trap.
  void post_link_messages(Cycles release, const ChipSet& group);
  /// Times the exchange that starts at `release`, and moves its data off and onto the chip. Throws Trap.
  Outcome exchange(Cycles release, bool is_system_sync);

  /// After that, these give a participant's end, and what to `deliver` to it, by its place among the participants.
  [[nodiscard]] Cycles end_of(size_t participant) const { return ends_[participant]; }
  [[nodiscard]] std::span<const uint32_t> regions_of(size_t participant) const {
    return plan_->regions_of(participant);
  }

  void warm(TileId tile, std::span<const uint32_t> regions) const {
    ports_[tile.value].warm(regions, messages_[1 - bank_]);
  }
  void deliver(TileId tile, std::span<const uint32_t> regions) {
    ports_[tile.value].deliver(regions, messages_[1 - bank_]);
  }

 private:
  std::vector<ExchangeList> lists();
  /// The plan's, unless ports that are RTL take other times.
  const ExchangeSchedule& schedule_at(Cycles release);
  /// Sets the participants' ends, and returns those that also reach beyond the chip.
  std::vector<ExternalTransfers::Party> time_on_chip(Cycles release);
  void forward_dma(tlm::tlm_generic_payload& payload, sc_core::sc_time& delay);
  void invalidate_dmi(int tile, sc_dt::uint64 first, sc_dt::uint64 last);

  const Machine& machine_;
  ChipId chip_;
  ExchangePlans& plans_;
  bool watched_;
  std::vector<ExchangePort> ports_;
  std::map<TileId, RtlPort> rtl_ports_;
  bool all_direct_ = true;
  bool timing_only_ = false;

  /// Tiles send the next exchange's messages while others still read the last one's, so there are two banks.
  size_t bank_ = 0;
  std::array<Arena, 2> arenas_;
  std::array<Messages, 2> messages_;

  /// A hash of all the lists, so an overwritten list is planned afresh.
  uint64_t key_ = 0;
  std::shared_ptr<const ExchangePlan> plan_;
  ExchangeSchedule schedule_in_rtl_;
  std::vector<Cycles> ends_;
};

}  // namespace ipusim::sim
