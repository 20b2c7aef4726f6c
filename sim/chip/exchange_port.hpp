#pragma once

#include <span>
#include <tlm>

#include "sim/blocks/core.hpp"
#include "sim/chip/messages.hpp"
#include "sim/chip/rtl_port.hpp"

namespace ipusim::sim {

/// One tile's end of the fabric: it reads the tile's descriptor list and what that sends, and writes what it receives.
///
/// Everything that a tile sends is read when it reaches the exchange, so a message never holds data that arrives in
/// the same exchange. With DMI a port makes no SystemC call, and ports may then work on different threads.
class ExchangePort {
 public:
  /// What `collect` has found.
  struct Collected {
    /// Of all that the exchange's plan depends on.
    uint64_t list_hash = 0;
    /// The list has a transfer of a stream or of streaming memory.
    bool uses_gateway = false;
  };

  /// Asks the tile for DMI to its memory, and uses transactions if it is refused.
  void connect(tlm::tlm_fw_transport_if<>& tile, TileMemory& memory);
  void drop_dmi() { is_direct_ = false; }
  [[nodiscard]] bool direct() const { return is_direct_; }

  /// Reads and checks the list, and packs what it sends into `sent`. `summary` is as Core::Progress has it.
  /// Throws Trap.
  Collected collect(const SyncOperands& sync, ListSummary* summary, Arena::Cursor& arena, SentBlock& sent);
  /// The list, with the addresses of its sends as an ExchangePlan takes them. It is valid until the arena is reset.
  /// Throws Trap if DMA has changed it since `collect`.
  std::span<const uint32_t> list(Arena::Cursor& arena);
  /// The same for a list that reaches beyond the chip, or that goes through RTL.
  [[nodiscard]] std::span<const uint32_t> list() const { return list_; }

  /// Writes the tile's regions of the plan, from `messages` and from `inbound`.
  void deliver(std::span<const uint32_t> regions, Messages& messages);
  /// Starts loading what `deliver` will read and write.
  void warm(std::span<const uint32_t> regions, const Messages& messages) const;

  /// Has the RTL take what the list receives from its own chip, and returns each descriptor's time there. For the
  /// others, that is zero.
  std::vector<Cycles> time_in_rtl(std::span<const uint32_t> regions, const Messages& messages);

  /// If the port is RTL.
  RtlPort* rtl = nullptr;

 private:
  struct Examined {
    ListSummary summary;
    bool leaves_chip = false;
    bool uses_gateway = false;
  };

  /// Reads the list into `list_`, and checks it.
  Examined examine(Arena::Cursor& arena);
  void check(const isa::Descriptor& descriptor, TileAddress place) const;
  /// Rewrites the addresses of the sends in `list_`, and returns its hash.
  uint64_t make_canonical(const Examined& list);
  void pack(const ListSummary& summary, std::span<const uint32_t> list, Arena::Cursor& arena, SentBlock& sent);
  void pack_outbound();
  [[nodiscard]] bool knows(const isa::Pattern& pattern) const;
  void read(const isa::Pattern& pattern, std::byte* packed);
  template <bool into_memory>
  void transact_runs(const isa::Pattern& pattern, std::byte* packed);

  void deliver_slowly(const Region& region, std::span<const uint32_t> receipts, const Messages& messages);
  void send_through_rtl(size_t number, const isa::Descriptor& descriptor, std::span<std::byte> message);
  void deliver_from_rtl();

  TileMemory* memory_ = nullptr;
  bool is_direct_ = false;
  AddressRange list_place_{};
  uint64_t list_hash_ = 0;
  /// It is empty until the list has been examined, which a summary makes needless.
  std::span<uint32_t> list_;
  tlm::tlm_fw_transport_if<>* tile_ = nullptr;

 public:
  /// Data for beyond the chip, and from there: a message for each such descriptor, in list order. A remote transfer's
  /// row numbers come first, as an outbound message of their own.
  MessageBuffer outbound;
  MessageBuffer inbound;
};

}  // namespace ipusim::sim
