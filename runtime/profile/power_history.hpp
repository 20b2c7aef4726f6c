#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace ipusim {

/// Energy over time, in equal slices. When a run outgrows them, they double in length and pairs of them are joined.
class PowerHistory {
 public:
  static constexpr int64_t most_slices = 1024;

  /// Spreads the energy evenly from cycle `begin` to cycle `end`, or over one cycle if those are equal.
  void add(int64_t begin, int64_t end, double joules) {
    end = std::max(end, int64_t{1});
    begin = std::clamp(begin, int64_t{0}, end - 1);
    cover(end);
    const double each = joules / static_cast<double>(end - begin);
    for (int64_t slice = begin >> shift_; slice << shift_ < end; ++slice) {
      const int64_t inside = std::min(end, (slice + 1) << shift_) - std::max(begin, slice << shift_);
      joules_[slice] += each * static_cast<double>(inside);
    }
  }

  [[nodiscard]] int64_t slice_cycles() const { return int64_t{1} << shift_; }
  /// The last slice ends with the latest energy, so it may be shorter than the others.
  [[nodiscard]] const std::vector<double>& joules() const { return joules_; }

 private:
  void cover(int64_t end) {
    for (; end > most_slices << shift_; ++shift_) {
      joules_.resize((joules_.size() + 1) / 2 * 2);
      for (size_t i = 0; i < joules_.size() / 2; ++i) joules_[i] = joules_[2 * i] + joules_[2 * i + 1];
      joules_.resize(joules_.size() / 2);
    }
    joules_.resize(std::max<size_t>(joules_.size(), ((end - 1) >> shift_) + 1));
  }

  int shift_ = 0;
  std::vector<double> joules_;
};

}  // namespace ipusim
