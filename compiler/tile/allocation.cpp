#include "compiler/tile/allocation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <queue>

#include "compiler/threads/parallel.hpp"

namespace ipusim::compiler {
namespace {

constexpr int64_t alignment = 8;

/// First fit in a range without an upper end.
class FreeList {
 public:
  int64_t take(int64_t bytes) {
    const auto gap =
        std::ranges::find_if(gaps_, [&](const auto& range) { return range.second - range.first >= bytes; });
    const auto [start, end] = *gap;
    gaps_.erase(gap);
    if (start + bytes < end) gaps_.emplace(start + bytes, end);
    return start;
  }

  void give_back(int64_t start, int64_t bytes) {
    int64_t end = start + bytes;
    if (const auto after = gaps_.extract(end)) end = after.mapped();
    const auto next = gaps_.lower_bound(start);
    if (next != gaps_.begin() && std::prev(next)->second == start) start = std::prev(next)->first;
    gaps_[start] = end;
  }

 private:
  /// Maps the start of each free range to its end.
  std::map<int64_t, int64_t> gaps_ = {{0, std::numeric_limits<int64_t>::max()}};
};

struct Item {
  Life life;
  int64_t bytes;
  int64_t* depth;
};

/// Sets each item's depth. Returns the greatest depth, and the step at which that is reached.
std::pair<int64_t, uint32_t> pack(std::vector<Item>& items) {
  std::stable_sort(items.begin(), items.end(), [](const Item& a, const Item& b) {
    return std::pair(a.life.first, b.life.last) < std::pair(b.life.first, a.life.last);
  });
  using Ending = std::pair<uint32_t, const Item*>;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> live;
  FreeList free;
  std::pair<int64_t, uint32_t> fullest;
  for (const Item& item : items) {
    for (; !live.empty() && live.top().first < item.life.first; live.pop()) {
      const Item& dead = *live.top().second;
      free.give_back(*dead.depth - dead.bytes, dead.bytes);
    }
    *item.depth = free.take(item.bytes) + item.bytes;
    live.emplace(item.life.last, &item);
    if (*item.depth > fullest.first) fullest = {*item.depth, item.life.first};
  }
  return fullest;
}

std::string kibibytes(int64_t bytes) { return fmt::format("{} KiB", ceil_div(bytes, 1024)); }

}  // namespace

Allocation::Allocation(const TileProgram& program)
    : program_(program),
      lives_(find_lives(program)),
      buffers_of_tile_(program.tiles),
      depths_(program.buffers.size()),
      extents_(program.tiles),
      fullest_steps_(program.tiles) {
  for (BufferId buffer = 0; buffer < program.buffers.size(); ++buffer) {
    if (lives_.buffers[buffer].used()) buffers_of_tile_[program.tile_of(buffer).value].push_back(buffer);
  }
  parallel_for(program.tiles, [this](uint32_t tile) { place(tile); });
}

void Allocation::place(uint32_t tile) {
  std::vector<Item> items;
  std::map<uint32_t, std::vector<Item>> frames;
  for (const BufferId buffer : buffers_of_tile_[tile]) {
    const Life& life = lives_.buffers[buffer];
    (life.function == Life::outside ? items : frames[life.function])
        .push_back({life, round_up(program_.buffers[buffer].bytes, alignment), &depths_[buffer]});
  }
  // A function's own buffers are one block, which is there from its first call to its last.
  std::map<uint32_t, int64_t> frame_starts;
  for (auto& [function, members] : frames)
    items.push_back({lives_.frames.at(function), pack(members).first, &frame_starts[function]});
  std::tie(extents_[tile], fullest_steps_[tile]) = pack(items);
  for (const auto& [function, members] : frames) {
    const int64_t start =
        frame_starts[function] - *std::ranges::max(members, {}, [](const Item& item) { return *item.depth; }).depth;
    for (const Item& member : members) *member.depth += start;
  }
}

std::vector<MemoryLevel> Allocation::levels(TileId tile) const {
  std::vector<std::pair<uint32_t, int64_t>> changes;
  for (const BufferId buffer : buffers_of_tile_[tile.value]) {
    const Life& life = lives_.buffers[buffer];
    changes.emplace_back(life.first, program_.buffers[buffer].bytes);
    if (life.last + 1 < program_.steps.size()) changes.emplace_back(life.last + 1, -program_.buffers[buffer].bytes);
  }
  std::ranges::sort(changes);
  std::vector<MemoryLevel> levels;
  int64_t bytes = 0;
  for (size_t i = 0; i < changes.size(); ++i) {
    bytes += changes[i].second;
    const bool last_of_step = i + 1 == changes.size() || changes[i + 1].first != changes[i].first;
    if (last_of_step && (levels.empty() || levels.back().bytes != bytes))
      levels.push_back({changes[i].first, static_cast<uint32_t>(bytes)});
  }
  return levels;
}

OutOfMemory Allocation::failure(TileId tile, int64_t other_bytes, int64_t capacity, uint32_t chip) const {
  constexpr size_t shown = 5;
  const uint32_t step = fullest_steps_[tile.value];
  std::map<std::string, int64_t> by_name = {{"code, descriptors and stacks", other_bytes}};
  // A function's buffers share its block, whose size is that of those that are live at its fullest step.
  std::vector<int64_t> depths(depths_.size());
  std::map<uint32_t, std::vector<Item>> frames;
  for (const BufferId id : buffers_of_tile_[tile.value]) {
    const Life& own = lives_.buffers[id];
    if (own.function != Life::outside)
      frames[own.function].push_back({own, round_up(program_.buffers[id].bytes, alignment), &depths[id]});
  }
  std::map<uint32_t, uint32_t> fullest_in_function;
  for (auto& [function, members] : frames) fullest_in_function[function] = pack(members).second;
  const auto spans = [](const Life& life, uint32_t at) { return life.first <= at && at <= life.last; };
  for (const BufferId id : buffers_of_tile_[tile.value]) {
    const Buffer& buffer = program_.buffers[id];
    const Life& own = lives_.buffers[id];
    const Life& life = own.function == Life::outside ? own : lives_.frames.at(own.function);
    if (!spans(life, step) || (own.function != Life::outside && !spans(own, fullest_in_function[own.function])))
      continue;
    by_name[fmt::format("{} '{}'", buffer.persistent ? "tensor" : "data for", program_.labels[buffer.label])] +=
        buffer.bytes;
  }
  std::vector<std::pair<std::string, int64_t>> largest(by_name.begin(), by_name.end());
  std::stable_sort(largest.begin(), largest.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  std::vector<std::string> phrases;
  for (size_t i = 0; i < std::min(shown, largest.size()); ++i) {
    phrases.push_back(fmt::format("{} {}", largest[i].first, kibibytes(largest[i].second)));
  }
  const int64_t needed = extent(tile) + other_bytes;
  return OutOfMemory(
      "tile {}:{} needs {} ({} bytes) of its {} {}. Largest: {}", chip, tile.value, kibibytes(needed), needed,
      kibibytes(capacity),
      step == 0 ? "before any step" : fmt::format("at step '{}'", program_.labels[program_.steps[step].label]),
      fmt::join(phrases, ", "));
}

}  // namespace ipusim::compiler
