#pragma once

// Where an exchange's messages are in host memory, between their senders and their receivers.

#include <boost/container/vector.hpp>

#include <atomic>

#include "sim/blocks/shared_ranges.hpp"
#include "sim/chip/exchange_plan.hpp"

namespace ipusim::sim {

/// Messages to or from beyond the chip, one after another.
class MessageBuffer {
 public:
  void clear() {
    bytes_.clear();
    starts_.clear();
    expected_ = 0;
  }
  /// Reserves space for a message that will be appended.
  void expect(size_t bytes) { bytes_.reserve(expected_ += bytes); }
  /// Space for one more message. It stays where it is until a message comes that was not expected.
  std::span<std::byte> append(size_t bytes) {
    starts_.push_back(static_cast<uint32_t>(bytes_.size()));
    bytes_.resize(bytes_.size() + bytes, boost::container::default_init);
    return {bytes_.data() + starts_.back(), bytes};
  }
  /// In a timing-only run, one more message whose bytes are unknown.
  void append_unknown() { starts_.push_back(unknown); }
  void forget_last() { bytes_.resize(std::exchange(starts_.back(), unknown)); }

  /// Returns null if the message is unknown.
  std::byte* operator[](size_t index) { return starts_[index] == unknown ? nullptr : bytes_.data() + starts_[index]; }

 private:
  static constexpr uint32_t unknown = ~0U;

  boost::container::vector<std::byte> bytes_;
  std::vector<uint32_t> starts_;
  size_t expected_ = 0;
};

/// What one tile sends to its own chip.
struct SentBlock {
  /// It is null if no message is known.
  std::byte* bytes = nullptr;
  /// A flag for each send says whether it is known. It is null if all are.
  const uint32_t* known = nullptr;
};

/// The messages of one exchange on a chip. Any threads may take them at once.
class Messages {
 public:
  /// By tile.
  std::vector<SentBlock> sent;
  /// Whether any of them is known, as all are unless the run is timing-only.
  bool any_known = true;

  /// The tiles have all sent what they send.
  void follow(std::shared_ptr<const ExchangePlan> plan);
  /// No tile will take anything more.
  void close() {
    plan_.reset();
    blocks_.reset();
  }

  /// Returns null if the message is unknown.
  [[nodiscard]] std::byte* find(const Receipt& receipt) const {
    const SentBlock& block = sent[receipt.peer];
    const bool is_known = block.bytes != nullptr && (block.known == nullptr || block.known[receipt.send] != 0);
    return is_known ? block.bytes + receipt.offset : nullptr;
  }
  [[nodiscard]] std::span<const uint32_t> receipts_of(uint32_t block) const { return plan_->receipts_of(block); }
  /// The first tile that asks for a block puts it together. Its messages must all be known.
  const SharedBlock& block_of(const Region& region);

 private:
  struct Block {
    std::atomic<bool> is_ready = false;
    std::mutex mutex;
    SharedBlock bytes;
  };

  std::shared_ptr<const ExchangePlan> plan_;
  std::unique_ptr<Block[]> blocks_;
};

}  // namespace ipusim::sim
