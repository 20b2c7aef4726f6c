#pragma once

#include <cstring>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "sim/base/extent.hpp"
#include "sim/chip/exchange_schedule.hpp"
#include "spec/isa/exchange.hpp"

namespace ipusim::sim {

/// One message that a tile takes, with its source already found.
struct Receipt {
  /// As `peer`, it says that the message comes from beyond the chip, and `offset` is then its number among those.
  static constexpr uint32_t from_outside = 0xffff;

  uint32_t peer;
  /// Its number among the peer's sends, and where it starts in the peer's block of messages.
  uint32_t send;
  uint32_t offset;
  /// Its addresses are as if the region began at isa::memory_base.
  isa::Pattern pattern;

  void append_to(std::vector<uint32_t>& words) const;
  /// Returns the end of what it read.
  const uint32_t* read_from(const uint32_t* words) {
    peer = words[0] & 0xffff;
    send = words[0] >> 16;
    offset = words[1];
    pattern.address = words[2] & 0xffffff;
    pattern.depth = words[2] >> 24;
    pattern.run = words[3];
    words += 4;
    for (uint32_t i = 0; i < pattern.depth; ++i, words += 2)
      pattern.loops[i] = {words[0], static_cast<int32_t>(words[1])};
    return words;
  }
};

template <typename Visit>
void for_each_receipt(std::span<const uint32_t> words, Visit visit) {
  Receipt receipt;
  for (const uint32_t* next = words.data(); next != words.data() + words.size();) {
    next = receipt.read_from(next);
    visit(receipt);
  }
}

/// A range of a tile's memory that an exchange writes to. A tile's regions do not overlap.
struct Region {
  /// As `block`: its receipts write only some of its bytes, or they write them all.
  static constexpr uint32_t sparse = ~0U, dense = ~1U;

  AddressRange range;
  /// Unless it is one of those, this is the number of a block that has the receipts, and none follow the region.
  uint32_t block;
  uint32_t receipt_words;
};

/// Calls `visit(region, receipts)` for each region of one tile.
template <typename Visit>
void for_each_region(std::span<const uint32_t> words, Visit visit) {
  while (!words.empty()) {
    Region region;
    std::memcpy(&region, words.data(), sizeof(region));
    visit(region, words.subspan(sizeof(region) / 4, region.receipt_words));
    words = words.subspan(sizeof(region) / 4 + region.receipt_words);
  }
}

/// An exchange, validated, timed and decoded once. It does not depend on where the senders keep what they send, so the
/// calls of a shared layer have one plan, and so have the replicas of a program.
struct ExchangePlan {
  /// How the tiles get what they receive.
  enum class Delivery : uint8_t {
    /// Each has one region, with the receipts in the order of its list.
    in_order,
    /// A region that several tiles receive alike is put together once, as a block that they share.
    shared,
  };

  /// The lists are as ExchangePort::list gives them. Throws as schedule_exchange does.
  ExchangePlan(const Machine& machine, std::span<const ExchangeList> lists, Delivery delivery);

  [[nodiscard]] std::span<const uint32_t> regions_of(size_t list) const { return part(regions_, region_starts_, list); }
  [[nodiscard]] size_t blocks() const { return block_starts_.size() - 1; }
  [[nodiscard]] std::span<const uint32_t> receipts_of(size_t block) const {
    return part(blocks_, block_starts_, block);
  }
  [[nodiscard]] size_t host_bytes() const;

  ExchangeSchedule schedule;

 private:
  static std::span<const uint32_t> part(std::span<const uint32_t> words, std::span<const size_t> starts, size_t index) {
    return words.subspan(starts[index], starts[index + 1] - starts[index]);
  }

  std::vector<uint32_t> regions_;
  std::vector<size_t> region_starts_{0};
  std::vector<uint32_t> blocks_;
  std::vector<size_t> block_starts_{0};
};

/// The plans of a device's chips, by a hash of all that they depend on. It is thread-safe.
class ExchangePlans {
 public:
  [[nodiscard]] std::shared_ptr<const ExchangePlan> find(uint64_t key) const;
  std::shared_ptr<const ExchangePlan> add(uint64_t key, ExchangePlan plan);

 private:
  mutable std::mutex mutex_;
  std::unordered_map<uint64_t, std::shared_ptr<const ExchangePlan>> plans_;
  size_t bytes_ = 0;
};

/// In a list that a plan is made from, a send's address is where it starts in its tile's block of messages, or this if
/// it follows the send before it.
constexpr uint32_t follows_last_send = 0xffffff;

}  // namespace ipusim::sim
