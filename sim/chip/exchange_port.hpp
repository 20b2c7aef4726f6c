#pragma once

#include <boost/container/vector.hpp>

#include <array>
#include <span>
#include <tlm>
#include <vector>

#include "sim/base/prefetch.hpp"
#include "sim/chip/message_arena.hpp"
#include "sim/chip/rtl_port.hpp"
#include "spec/isa/exchange.hpp"
#include "spec/units.hpp"

namespace ipusim::sim {

/// Packed messages, one after another.
class MessageBuffer {
 public:
  void clear() {
    bytes_.clear();
    starts_.clear();
  }
  /// Space for one more message, valid until the next call.
  std::span<std::byte> append(size_t bytes) {
    starts_.push_back(static_cast<uint32_t>(bytes_.size()));
    bytes_.resize(bytes_.size() + bytes, boost::container::default_init);
    return {bytes_.data() + starts_.back(), bytes};
  }
  std::byte* operator[](size_t index) { return bytes_.data() + starts_[index]; }

 private:
  boost::container::vector<std::byte> bytes_;
  std::vector<uint32_t> starts_;
};

/// One tile's end of the fabric: it walks the tile's descriptor list, and reads and writes the tile's memory.
///
/// Everything that a tile sends is read when it reaches the exchange, so a message never holds data that arrives in
/// the same exchange. With DMI a port makes no SystemC call, and ports may then work on different threads.
class ExchangePort {
 public:
  /// Asks the tile for DMI, and uses transactions if it is refused.
  void connect(tlm::tlm_fw_transport_if<>& tile, int64_t memory_bytes);
  void drop_dmi() { memory_ = nullptr; }
  [[nodiscard]] bool direct() const { return memory_ != nullptr; }

  /// Reads and checks the list and packs what it sends, and returns the list's hash. Throws Trap.
  /// Other tiles may still be reading the last exchange's messages, so `bank` must alternate, and the arena with it.
  uint64_t collect(TileAddress list, uint32_t bytes, size_t bank, MessageArena& arena, MessageArena::Cursor& cursor);

  /// Writes what the list receives: from the `sends` of `ports`, and from `inbound`.
  void deliver(std::span<ExchangePort> ports, size_t bank);

  /// Has the RTL take what the list receives from its own chip, and returns each descriptor's time there. For the
  /// others, that is zero.
  std::vector<Cycles> time_in_rtl(std::span<ExchangePort> ports, size_t bank);

  /// Starts loading what `deliver` reads first.
  void warm() const { prefetch(list_.data(), std::min<size_t>(list_.size() * 4, 512)); }

  [[nodiscard]] std::span<const uint32_t> list() const { return list_; }
  /// Whether that has a transfer of a stream or of streaming memory.
  [[nodiscard]] bool uses_gateway() const { return uses_gateway_; }

  /// Data for beyond the chip, and from there: a message for each such descriptor, in list order. A remote transfer's
  /// row numbers come first, as an outbound message of their own.
  MessageBuffer outbound;
  MessageBuffer inbound;
  /// If the port is RTL.
  RtlPort* rtl = nullptr;

 private:
  void send_through_rtl(size_t number, const isa::Descriptor& descriptor, std::span<std::byte> message);
  void deliver_from_rtl();
  void check(const isa::Descriptor& descriptor, TileAddress place) const;
  template <bool into_memory>
  void copy(const isa::Pattern& pattern, std::byte* packed);

  [[nodiscard]] std::byte* sent(size_t bank, size_t index) const {
    return reinterpret_cast<std::byte*>(sends_[bank]) + sends_[bank][index];
  }

  /// By bank, the byte offset from here of each message, and then the messages.
  std::array<uint32_t*, 2> sends_{};
  std::span<uint32_t> list_;
  /// As an offset into the tile's memory.
  uint32_t list_end_ = 0;
  bool uses_gateway_ = false;
  std::byte* memory_ = nullptr;
  tlm::tlm_fw_transport_if<>* tile_ = nullptr;
  int64_t memory_bytes_ = 0;
};

}  // namespace ipusim::sim
