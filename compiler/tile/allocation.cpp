#include "compiler/tile/allocation.hpp"

#include <fmt/format.h>
#include <tbb/parallel_for.h>

#include <algorithm>
#include <map>
#include <queue>

namespace ipusim::compiler {
namespace {

constexpr int64_t alignment = 8;

template <typename Visit>
void for_each_buffer(const Step& step, Visit visit) {
  if (const auto* set = std::get_if<ComputeSet>(&step.action)) {
    for (const Vertex& vertex : set->vertices) {
      for (const Vertex::Reference& reference : vertex.references) visit(reference.buffer);
    }
  } else if (const auto* exchange = std::get_if<Exchange>(&step.action)) {
    for (const Multicast& multicast : exchange->multicasts) {
      std::ranges::for_each(multicast.receivers, visit);
      for (const Multicast::Message& message : multicast.messages) visit(message.source);
    }
    for (const ExternalTransfer& transfer : exchange->external) {
      visit(transfer.buffer);
      if (transfer.rows) visit(transfer.rows->buffer);
    }
  } else {
    std::ranges::for_each(std::get<Control>(step.action).words, visit);
  }
}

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
  /// Ends, by start.
  std::map<int64_t, int64_t> gaps_ = {{0, std::numeric_limits<int64_t>::max()}};
};

std::string kibibytes(int64_t bytes) { return fmt::format("{} KiB", ceil_div(bytes, 1024)); }

}  // namespace

Allocation::Allocation(const TileProgram& program)
    : program_(program),
      lives_(program.buffers.size()),
      buffers_of_tile_(program.tiles),
      depths_(program.buffers.size()),
      extents_(program.tiles),
      fullest_steps_(program.tiles) {
  find_lives();
  for (BufferId buffer = 0; buffer < lives_.size(); ++buffer) {
    if (lives_[buffer].first <= lives_[buffer].last) buffers_of_tile_[program.tile_of(buffer).value].push_back(buffer);
  }
  tbb::parallel_for(uint32_t{0}, program.tiles, [this](uint32_t tile) { place(tile); });
}

void Allocation::find_lives() {
  const auto steps = static_cast<uint32_t>(program_.steps.size());
  std::vector<uint32_t> end_of(steps);
  std::vector<uint32_t> open;
  const auto kind_of = [&](uint32_t step) {
    const auto* control = std::get_if<Control>(&program_.steps[step].action);
    return control != nullptr ? control->kind : Control::Kind::exit_unless;
  };
  for (uint32_t step = 0; step < steps; ++step) {
    if (kind_of(step) == Control::Kind::end) {
      end_of[open.back()] = step;
      open.pop_back();
    } else if (kind_of(step) != Control::Kind::exit_unless) {
      open.push_back(step);
    }
  }

  // A buffer that enters a loop is needed again by its next pass, so it lives to the loop's end.
  std::vector<uint32_t> loops;
  for (uint32_t step = 0; step < steps; ++step) {
    if (kind_of(step) == Control::Kind::repeat || kind_of(step) == Control::Kind::loop) loops.push_back(step);
    for_each_buffer(program_.steps[step], [&](BufferId buffer) {
      Life& life = lives_[buffer];
      life.first = std::min(life.first, step);
      const auto entered = std::ranges::lower_bound(loops, life.first);
      life.last = std::max(life.last, entered == loops.end() ? step : end_of[*entered]);
    });
    if (!loops.empty() && end_of[loops.back()] == step) loops.pop_back();
  }
  for (BufferId buffer = 0; buffer < lives_.size(); ++buffer) {
    if (program_.buffers[buffer].persistent) lives_[buffer] = {0, steps};
  }
}

void Allocation::place(uint32_t tile) {
  const auto bytes_of = [&](BufferId buffer) { return round_up(program_.buffers[buffer].bytes, alignment); };
  std::vector<BufferId>& buffers = buffers_of_tile_[tile];
  std::ranges::sort(buffers, {},
                    [&](BufferId buffer) { return std::tuple(lives_[buffer].first, ~lives_[buffer].last, buffer); });
  using Ending = std::pair<uint32_t, BufferId>;
  std::priority_queue<Ending, std::vector<Ending>, std::greater<>> live;
  FreeList free;
  for (const BufferId buffer : buffers) {
    for (; !live.empty() && live.top().first < lives_[buffer].first; live.pop()) {
      const BufferId dead = live.top().second;
      free.give_back(depths_[dead] - bytes_of(dead), bytes_of(dead));
    }
    depths_[buffer] = free.take(bytes_of(buffer)) + bytes_of(buffer);
    live.emplace(lives_[buffer].last, buffer);
    if (depths_[buffer] <= extents_[tile]) continue;
    extents_[tile] = depths_[buffer];
    fullest_steps_[tile] = lives_[buffer].first;
  }
}

OutOfMemory Allocation::failure(TileId tile, int64_t other_bytes, int64_t capacity) const {
  constexpr size_t shown = 5;
  const uint32_t step = fullest_steps_[tile.value];
  std::map<std::string, int64_t> by_name = {{"code, descriptors and stacks", other_bytes}};
  for (const BufferId id : buffers_of_tile_[tile.value]) {
    const Buffer& buffer = program_.buffers[id];
    if (lives_[id].first > step || lives_[id].last < step) continue;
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
      "tile 0:{} needs {} ({} bytes) of its {} {}. Largest: {}", tile.value, kibibytes(needed), needed,
      kibibytes(capacity),
      step == 0 ? "before any step" : fmt::format("at step '{}'", program_.labels[program_.steps[step].label]),
      fmt::join(phrases, ", "));
}

}  // namespace ipusim::compiler
