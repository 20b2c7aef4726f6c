#pragma once

#include <algorithm>
#include <array>
#include <bitset>
#include <cstdint>
#include <span>
#include <unordered_map>

#include "support/archive.hpp"

namespace ipusim::sim {

/// A huge memory that takes host memory only for the blocks written, and knows which bytes those were.
class SparseMemory {
 public:
  void write(uint64_t address, std::span<const std::byte> data) {
    each_part(address, data.size(), [&](uint64_t number, size_t first, size_t count, size_t done) {
      Block& block = blocks_[number];
      std::copy_n(&data[done], count, &block.bytes[first]);
      block.written |= mask(first, count);
      return true;
    });
  }

  /// False unless every byte has been written.
  [[nodiscard]] bool read(uint64_t address, std::span<std::byte> data) const {
    return each_part(address, data.size(), [&](uint64_t number, size_t first, size_t count, size_t done) {
      const auto block = blocks_.find(number);
      if (block == blocks_.end() || (mask(first, count) & ~block->second.written).any()) return false;
      std::copy_n(&block->second.bytes[first], count, &data[done]);
      return true;
    });
  }

  /// Makes these bytes unwritten.
  void forget(uint64_t address, size_t bytes) {
    each_part(address, blocks_.empty() ? 0 : bytes, [&](uint64_t number, size_t first, size_t count, size_t /*done*/) {
      if (const auto block = blocks_.find(number); block != blocks_.end()) block->second.written &= ~mask(first, count);
      return true;
    });
  }

  /// Forgets the blocks that lie wholly in a range.
  void discard(uint64_t address, uint64_t bytes) {
    std::erase_if(blocks_, [&](const auto& block) {
      return block.first * block_bytes >= address && (block.first + 1) * block_bytes - address <= bytes;
    });
  }

  /// The numbers of the blocks that have been written, in ascending order.
  [[nodiscard]] std::vector<uint64_t> block_numbers() const {
    std::vector<uint64_t> numbers;
    for (const auto& [number, block] : blocks_) numbers.push_back(number);
    std::ranges::sort(numbers);
    return numbers;
  }

  /// Writes the blocks of these numbers, or adds those that it reads. Several threads may write at once.
  void archive(Archive& archive, std::vector<uint64_t> numbers) {
    archive.sequence(numbers, [&](uint64_t& number) {
      archive(number);
      Block& block = archive.is_reading() ? blocks_[number] : blocks_.at(number);
      bool is_whole = block.written.all();
      archive(is_whole);
      archive.bytes(block.bytes);
      if (!is_whole) archive(block.written);
      if (is_whole && archive.is_reading()) block.written.set();
    });
  }

 private:
  /// Smaller than a page, so that scattered short rows cost little more than their size.
  static constexpr size_t block_bytes = 512;
  using Mask = std::bitset<block_bytes>;
  struct Block {
    std::array<std::byte, block_bytes> bytes;
    Mask written;
  };

  static Mask mask(size_t first, size_t count) { return ~Mask() >> (block_bytes - count) << first; }

  /// Calls `visit(block, first byte in it, bytes, bytes before)` until that returns false.
  template <typename Visit>
  static bool each_part(uint64_t address, size_t bytes, Visit visit) {
    for (size_t done = 0; done < bytes;) {
      const size_t first = (address + done) % block_bytes;
      const size_t count = std::min(bytes - done, block_bytes - first);
      if (!visit((address + done) / block_bytes, first, count, done)) return false;
      done += count;
    }
    return true;
  }

  std::unordered_map<uint64_t, Block> blocks_;
};

}  // namespace ipusim::sim
