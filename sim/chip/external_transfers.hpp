#pragma once

#include <tlm_utils/simple_initiator_socket.h>

#include <map>

#include "sim/chip/beyond_chip.hpp"
#include "sim/chip/exchange_port.hpp"
#include "spec/activity.hpp"
#include "spec/isa/exchange.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::sim {

/// The part of an exchange that leaves the chip: streams, links and streaming memory. It follows each tile's on-chip
/// part. Calls throw Trap, with the tile set.
class ExternalTransfers : public sc_core::sc_module {
 public:
  tlm_utils::simple_initiator_socket<ExternalTransfers> stream_data{"stream_data"};
  tlm_utils::simple_initiator_socket<ExternalTransfers> link_data{"link_data"};
  tlm_utils::simple_initiator_socket<ExternalTransfers> remote_data{"remote_data"};
  sc_core::sc_port<StreamControl> streams{"streams"};
  sc_core::sc_port<LinkControl> links{"links"};
  sc_core::sc_port<RemoteControl> remote{"remote"};

  /// A tile whose list has such transfers.
  struct Party {
    TileId tile;
    ExchangePort& port;
    /// When its on-chip part ends. `run` moves it to when all is done.
    Cycles& end;
  };

  struct Outcome {
    /// Nothing was done, as a stream has to wait for the host. Try again.
    bool blocked = false;
    /// Streams or streaming memory took part.
    bool used_host = false;
    int64_t received_bytes = 0;
    Activity activity;
  };

  ExternalTransfers(const sc_core::sc_module_name& name, const Machine& machine, ChipId chip)
      : sc_module(name), machine_(machine), chip_(chip) {}

  /// `group` has the chips that share the sync.
  void post_link_messages(std::span<const Party> parties, const ChipSet& group);
  Outcome run(std::span<const Party> parties, bool is_system_sync, bool timing_only);

 private:
  /// A descriptor, with what its port has read for it.
  struct Transfer {
    const Party& party;
    const isa::Descriptor& descriptor;
    /// In its list.
    size_t number;
    /// The int32 row numbers of a remote transfer, or null if they are unknown.
    const std::byte* rows;
    /// It is empty unless the descriptor sends bytes that are known.
    std::span<std::byte> data;
  };
  /// The tiles that use one stream, or streaming memory, all wait for the whole transfer.
  struct Use {
    StreamItem item;
    Cycles time;
    int64_t bytes = 0;
  };

  template <typename Visit>
  void each_transfer(std::span<const Party> parties, Visit visit);
  /// For how long it holds the tile's port.
  [[nodiscard]] Cycles duration(const Transfer& transfer) const;
  void count(const Transfer& transfer, Activity& activity);
  /// How many links lie on the ways from this chip to so many consecutive ones.
  int64_t links_towards(ChipId first, uint32_t chips);
  void take_early_in_rtl(const Transfer& transfer);
  // These move a transfer's data, and return false if that is unknown. It is empty if it is sent and is unknown.
  bool move_stream(const Transfer& transfer, std::span<std::byte> data, bool timing_only);
  bool move_rows(const Transfer& transfer, std::span<std::byte> data, bool timing_only);
  bool receive_message(const Transfer& transfer, std::span<std::byte> data);

  const Machine& machine_;
  ChipId chip_;
  /// What `links_towards` has found.
  std::map<std::pair<ChipId, uint32_t>, int64_t> link_counts_;
};

}  // namespace ipusim::sim
