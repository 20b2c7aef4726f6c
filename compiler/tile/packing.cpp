#include "compiler/tile/packing.hpp"

#include <algorithm>
#include <limits>
#include <queue>

namespace ipusim::compiler {
namespace {

bool spans(const Life& life, uint32_t step) { return life.first <= step && step <= life.last; }

/// The bytes that come into use at a step, or go out of use before it.
using Change = std::pair<uint32_t, int64_t>;

Peak highest_level(std::vector<Change> changes) {
  std::ranges::sort(changes);
  Peak peak;
  int64_t level = 0;
  for (const auto& [step, bytes] : changes) {
    if ((level += bytes) > peak.bytes) peak = {level, step};
  }
  return peak;
}

/// First fit in a range without an upper end.
class FreeList {
 public:
  int64_t take(int64_t bytes) {
    const auto gap = std::ranges::find_if(gaps_, [&](const Gap& range) { return range.end - range.start >= bytes; });
    const int64_t start = gap->start;
    if ((gap->start += bytes) == gap->end) gaps_.erase(gap);
    return start;
  }

  void give_back(int64_t start, int64_t bytes) {
    if (bytes == 0) return;
    auto gap = std::ranges::lower_bound(gaps_, start, {}, &Gap::start);
    if (gap->start != start + bytes) gap = gaps_.insert(gap, {start, start + bytes});
    gap->start = start;
    if (gap == gaps_.begin() || std::prev(gap)->end != start) return;
    std::prev(gap)->end = gap->end;
    gaps_.erase(gap);
  }

 private:
  struct Gap {
    int64_t start;
    int64_t end;
  };

  /// In ascending order.
  std::vector<Gap> gaps_ = {{0, std::numeric_limits<int64_t>::max()}};
};

/// Packs buffers whose lives are steps of one function, or of none.
int64_t first_fit(std::vector<PackedBuffer*>& buffers) {
  std::ranges::stable_sort(buffers, [](const PackedBuffer* a, const PackedBuffer* b) {
    return std::pair(a->life.first, b->life.last) < std::pair(b->life.first, a->life.last);
  });
  const auto ends_later = [](const PackedBuffer* a, const PackedBuffer* b) { return a->life.last > b->life.last; };
  std::priority_queue<const PackedBuffer*, std::vector<const PackedBuffer*>, decltype(ends_later)> live(ends_later);
  FreeList free;
  int64_t deepest = 0;
  for (PackedBuffer* buffer : buffers) {
    for (; !live.empty() && live.top()->life.last < buffer->life.first; live.pop())
      free.give_back(live.top()->depth - live.top()->bytes, live.top()->bytes);
    buffer->depth = free.take(buffer->bytes) + buffer->bytes;
    live.push(buffer);
    deepest = std::max(deepest, buffer->depth);
  }
  return deepest;
}

/// Ranges of memory in ascending order, of which no two touch.
using Ranges = std::vector<std::pair<int64_t, int64_t>>;

void include(Ranges& ranges, int64_t start, int64_t end) {
  const auto first = std::ranges::lower_bound(ranges, start, {}, &Ranges::value_type::second);
  auto after = first;
  for (; after != ranges.end() && after->first <= end; ++after) {
    start = std::min(start, after->first);
    end = std::max(end, after->second);
  }
  if (first == after) {
    ranges.emplace(first, start, end);
  } else {
    *first = {start, end};
    ranges.erase(first + 1, after);
  }
}

/// Puts buffers one at a time in the lowest gap between those already placed that are live with them. The steps are
/// divided into periods, so that the many long-lived values of a training step count as a few ranges of memory.
class GapFinder {
 public:
  GapFinder(std::span<const PackedBuffer> buffers, const Calls& calls) : calls_(calls) {
    constexpr size_t bounds_in_a_period = 48;
    std::vector<uint32_t> bounds;
    for (const PackedBuffer& buffer : buffers) {
      if (buffer.life.function == Life::outside) bounds.insert(bounds.end(), {buffer.life.first, buffer.life.last + 1});
    }
    std::ranges::sort(bounds);
    for (size_t i = 0; i < bounds.size(); i += bounds_in_a_period) {
      if (bounds[i] > starts_.back()) starts_.push_back(bounds[i]);
    }
    periods_.resize(starts_.size());
  }

  void place(PackedBuffer& buffer) {
    taken_.clear();
    visit_periods(buffer.life, [&](const Period& period, bool throughout) {
      const Ranges& ranges = throughout ? period.ever_taken : period.always_taken;
      taken_.insert(taken_.end(), ranges.begin(), ranges.end());
      if (throughout) return;
      for (const PackedBuffer* other : period.passing) {
        if (live_together(buffer.life, other->life)) taken_.emplace_back(other->depth - other->bytes, other->depth);
      }
    });
    std::ranges::sort(taken_);
    int64_t start = 0;
    for (const auto& [from, to] : taken_) {
      if (from - start >= buffer.bytes) break;
      start = std::max(start, to);
    }
    buffer.depth = start + buffer.bytes;
    visit_periods(buffer.life, [&](Period& period, bool throughout) {
      include(period.ever_taken, start, buffer.depth);
      if (throughout) return include(period.always_taken, start, buffer.depth);
      period.passing.push_back(&buffer);
    });
  }

 private:
  /// What has been placed so far in a range of steps.
  struct Period {
    /// The memory of the buffers that are live in any of its steps, and in all of them.
    Ranges ever_taken;
    Ranges always_taken;
    /// The buffers that are live in only some.
    std::vector<const PackedBuffer*> passing;
  };

  /// Calls `visit` with each period that a life meets, and whether the life lasts throughout it.
  template <typename Visit>
  void visit_periods(const Life& life, const Visit& visit) {
    if (life.function == Life::outside) {
      const size_t first = period_of(life.first);
      const size_t last = period_of(life.last);
      for (size_t period = first; period <= last; ++period) visit(periods_[period], first < period && period < last);
      return;
    }
    const std::vector<uint32_t>& steps = calls_.at(life.function);
    for (auto call = steps.begin(); call != steps.end();) {
      const size_t period = period_of(*call);
      visit(periods_[period], false);
      call = period + 1 == starts_.size() ? steps.end() : std::lower_bound(call, steps.end(), starts_[period + 1]);
    }
  }

  [[nodiscard]] size_t period_of(uint32_t step) const {
    return std::ranges::upper_bound(starts_, step) - starts_.begin() - 1;
  }

  [[nodiscard]] bool live_together(const Life& a, const Life& b) const {
    if (a.function == b.function) return a.first <= b.last && b.first <= a.last;
    const bool a_is_own = a.function != Life::outside;
    const std::vector<uint32_t>& steps = calls_.at(a_is_own ? a.function : b.function);
    const Life& other = a_is_own ? b : a;
    if (other.function == Life::outside) {
      const auto call = std::ranges::lower_bound(steps, other.first);
      return call != steps.end() && *call <= other.last;
    }
    const std::vector<uint32_t>& others = calls_.at(other.function);
    return std::ranges::any_of(steps, [&](uint32_t step) { return std::ranges::binary_search(others, step); });
  }

  const Calls& calls_;
  /// The first step of each period.
  std::vector<uint32_t> starts_ = {0};
  std::vector<Period> periods_;
  std::vector<std::pair<int64_t, int64_t>> taken_;
};

}  // namespace

bool Peak::includes(const Life& life) const {
  if (life.function == Life::outside) return spans(life, step);
  const auto within = function_steps.find(life.function);
  return within != function_steps.end() && spans(life, within->second);
}

Peak find_peak(std::span<const PackedBuffer> buffers, const Calls& calls) {
  std::vector<Change> outer;
  std::map<uint32_t, std::vector<Change>> inner;
  for (const PackedBuffer& buffer : buffers) {
    std::vector<Change>& changes = buffer.life.function == Life::outside ? outer : inner[buffer.life.function];
    changes.insert(changes.end(), {{buffer.life.first, buffer.bytes}, {buffer.life.last + 1, -buffer.bytes}});
  }
  std::map<uint32_t, uint32_t> function_steps;
  for (auto& [function, changes] : inner) {
    const Peak own = highest_level(std::move(changes));
    function_steps[function] = own.step;
    for (const uint32_t step : calls.at(function))
      outer.insert(outer.end(), {{step, own.bytes}, {step + 1, -own.bytes}});
  }
  Peak peak = highest_level(std::move(outer));
  for (const auto& [function, step] : function_steps) {
    if (std::ranges::binary_search(calls.at(function), peak.step)) peak.function_steps[function] = step;
  }
  return peak;
}

int64_t pack_in_order(std::span<PackedBuffer> buffers, const Calls& calls) {
  std::vector<PackedBuffer*> outer;
  std::map<uint32_t, std::vector<PackedBuffer*>> inner;
  for (PackedBuffer& buffer : buffers)
    (buffer.life.function == Life::outside ? outer : inner[buffer.life.function]).push_back(&buffer);
  std::map<uint32_t, PackedBuffer> blocks;
  for (auto& [function, members] : inner) {
    const std::vector<uint32_t>& steps = calls.at(function);
    outer.push_back(&(blocks[function] = {{steps.front(), steps.back()}, first_fit(members)}));
  }
  const int64_t deepest = first_fit(outer);
  for (const auto& [function, block] : blocks) {
    for (PackedBuffer* member : inner[function]) member->depth += block.depth - block.bytes;
  }
  return deepest;
}

int64_t pack_by_size(std::span<PackedBuffer> buffers, const Calls& calls, int64_t room) {
  constexpr int max_tries = 6;
  std::vector<PackedBuffer> trial(buffers.begin(), buffers.end());
  std::vector<PackedBuffer*> order;
  order.reserve(trial.size());
  for (PackedBuffer& buffer : trial) order.push_back(&buffer);
  std::ranges::stable_sort(order, std::greater(), &PackedBuffer::bytes);
  int64_t best = std::numeric_limits<int64_t>::max();
  for (int tries = 0; tries < max_tries; ++tries) {
    GapFinder gaps(trial, calls);
    int64_t deepest = 0;
    for (PackedBuffer* buffer : order) {
      gaps.place(*buffer);
      deepest = std::max(deepest, buffer->depth);
    }
    if (deepest < best) std::ranges::copy(trial, buffers.begin());
    if ((best = std::min(best, deepest)) <= room) break;
    // The buffers that found no place in time choose first in the next try.
    std::ranges::stable_partition(order, [&](const PackedBuffer* buffer) { return buffer->depth > room; });
  }
  return best;
}

}  // namespace ipusim::compiler
