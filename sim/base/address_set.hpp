#pragma once

#include <boost/container/small_vector.hpp>

#include <algorithm>
#include <cstdint>
#include <utility>

#include "sim/base/extent.hpp"

namespace ipusim::sim {

/// A set of tile addresses, kept as ascending ranges that do not touch. No range that it is given may be empty.
class AddressSet {
 public:
  [[nodiscard]] bool empty() const { return ranges_.empty(); }
  [[nodiscard]] size_t size() const { return ranges_.size(); }
  [[nodiscard]] auto begin() const { return ranges_.begin(); }
  [[nodiscard]] auto end() const { return ranges_.end(); }
  void clear() { ranges_.clear(); }

  [[nodiscard]] bool contains(AddressRange range) const {
    const auto found = first_beyond(range.begin);
    return found != end() && found->begin <= range.begin && range.end <= found->end;
  }
  [[nodiscard]] bool overlaps(AddressRange range) const {
    const auto found = first_beyond(range.begin);
    return found != end() && found->begin < range.end;
  }

  void add(AddressRange range) {
    const auto first = ranges_.begin() + (first_beyond(range.begin - 1) - begin());
    auto last = first;
    for (; last != ranges_.end() && last->begin <= range.end; ++last) range = range.joined(*last);
    if (first == last) {
      ranges_.insert(first, range);
    } else {
      *first = range;
      if (last != first + 1) ranges_.erase(first + 1, last);
    }
  }

  void remove(AddressRange range) {
    auto first = ranges_.begin() + (first_beyond(range.begin) - begin());
    if (first == ranges_.end() || first->begin >= range.end) return;
    if (first->begin < range.begin) {
      const uint32_t old_end = std::exchange(first++->end, range.begin);
      if (old_end > range.end) {
        ranges_.insert(first, {range.end, old_end});
        return;
      }
    }
    auto last = first;
    while (last != ranges_.end() && last->end <= range.end) ++last;
    if (last != ranges_.end()) last->begin = std::max(last->begin, range.end);
    ranges_.erase(first, last);
  }

  /// Calls `visit(part)` for each part of the range that is not in the set.
  template <typename Visit>
  void for_each_gap(AddressRange range, Visit visit) const {
    for (auto next = first_beyond(range.begin); next != end() && next->begin < range.end; ++next) {
      if (range.begin < next->begin) visit(AddressRange{range.begin, next->begin});
      range.begin = next->end;
    }
    if (range.begin < range.end) visit(range);
  }

 private:
  using Ranges = boost::container::small_vector<AddressRange, 4>;

  /// The first range that has this address or a later one.
  [[nodiscard]] Ranges::const_iterator first_beyond(uint32_t address) const {
    return std::partition_point(ranges_.begin(), ranges_.end(),
                                [=](const AddressRange& range) { return range.end <= address; });
  }

  Ranges ranges_;
};

}  // namespace ipusim::sim
