#pragma once

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

namespace ipusim::sim {

/// Holds the lists and the messages of one exchange. They lie one after another in the order of the tiles, which is
/// also the order that they are read in, so the host's prefetcher hides most of its misses.
class MessageArena {
 public:
  /// Where one thread has got to. It must not outlive a `reset`.
  class Cursor {
   public:
    /// The arena must be the same each time.
    std::span<uint32_t> take(MessageArena& arena, size_t words) {
      if (words > rest_.size()) rest_ = arena.block_of(words);
      return std::exchange(rest_, rest_.subspan(words)).first(words);
    }

   private:
    std::span<uint32_t> rest_;
  };

  /// Everything taken is free again.
  void reset() {
    for (auto& [words, blocks] : by_size_) blocks.used = 0;
  }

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
    return {blocks.all[blocks.used++].get(), words};
  }

  std::mutex mutex_;
  std::map<size_t, Blocks> by_size_;
};

}  // namespace ipusim::sim
