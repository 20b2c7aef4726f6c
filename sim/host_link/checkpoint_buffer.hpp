#pragma once

#include <algorithm>
#include <deque>
#include <span>
#include <vector>

namespace ipusim::sim {

/// The bytes of a checkpoint, on their way to the host or from it.
class CheckpointBuffer {
 public:
  [[nodiscard]] uint64_t size() const { return size_; }

  void add(std::vector<std::byte> bytes) {
    size_ += bytes.size();
    parts_.push_back(std::move(bytes));
  }

  /// Takes the oldest bytes, of which it must have so many.
  void take(std::span<std::byte> bytes) {
    for (size_ -= bytes.size(); !bytes.empty();) {
      const size_t count = std::min(bytes.size(), parts_.front().size() - taken_);
      std::ranges::copy(std::span(parts_.front()).subspan(taken_, count), bytes.begin());
      bytes = bytes.subspan(count);
      if ((taken_ += count) < parts_.front().size()) continue;
      parts_.pop_front();
      taken_ = 0;
    }
  }

 private:
  std::deque<std::vector<std::byte>> parts_;
  /// So much of the first part is gone.
  size_t taken_ = 0;
  uint64_t size_ = 0;
};

}  // namespace ipusim::sim
