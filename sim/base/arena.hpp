#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

namespace ipusim::sim {

/// Host memory that several threads take in small pieces, and that is freed all at once. A thread's pieces lie one
/// after another. Tiles take theirs in tile order, and read them in that order, so the host's prefetcher hides most
/// misses.
class Arena {
 public:
  /// Where one thread has got to. It must not be used after its arena's `reset`.
  class Cursor {
   public:
    explicit Cursor(Arena& arena) : arena_(&arena) {}

    /// The piece is aligned to 8 bytes.
    std::span<uint32_t> take(size_t words) {
      const size_t even = words + words % 2;
      if (even > rest_.size()) rest_ = arena_->block_of(even);
      return std::exchange(rest_, rest_.subspan(even)).first(words);
    }

   private:
    Arena* arena_;
    std::span<uint32_t> rest_;
  };

  /// Everything taken is free again. The arena keeps the memory.
  void reset() {
    for (auto& [words, blocks] : by_size_) blocks.used = 0;
    taken_bytes_ = 0;
  }
  /// No thread may be taking a piece meanwhile.
  [[nodiscard]] size_t taken_bytes() const { return taken_bytes_; }

 private:
  struct Blocks {
    std::vector<std::unique_ptr<uint32_t[]>> all;
    size_t used = 0;
  };

  [[gnu::noinline]] std::span<uint32_t> block_of(size_t least) {
    constexpr size_t usual_words = 32 << 10;
    const size_t words = std::bit_ceil(std::max(least, usual_words));
    const std::lock_guard lock(mutex_);
    Blocks& blocks = by_size_[words];
    if (blocks.used == blocks.all.size()) blocks.all.push_back(std::make_unique_for_overwrite<uint32_t[]>(words));
    taken_bytes_ += words * sizeof(uint32_t);
    return {blocks.all[blocks.used++].get(), words};
  }

  std::mutex mutex_;
  std::map<size_t, Blocks> by_size_;
  size_t taken_bytes_ = 0;
};

}  // namespace ipusim::sim
