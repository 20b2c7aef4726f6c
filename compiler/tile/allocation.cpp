#include "compiler/tile/allocation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "compiler/threads/parallel.hpp"

namespace ipusim::compiler {
namespace {

constexpr int64_t alignment = 8;

std::string kibibytes(int64_t bytes) { return fmt::format("{} KiB", ceil_div(bytes, 1024)); }

}  // namespace

Allocation::Allocation(const TileProgram& program, std::span<const Room> rooms)
    : program_(program),
      lives_(find_lives(program)),
      buffers_of_tile_(program.tiles),
      depths_(program.buffers.size()),
      extents_(program.tiles) {
  for (BufferId buffer = 0; buffer < program.buffers.size(); ++buffer) {
    if (lives_.buffers[buffer].used()) buffers_of_tile_[program.tile_of(buffer).value].push_back(buffer);
  }
  parallel_for(program.tiles, [&](uint32_t tile) { place(tile, rooms[tile]); });
}

PackedBuffer Allocation::unplaced(BufferId buffer) const {
  return {lives_.buffers[buffer], round_up(program_.buffers[buffer].bytes, alignment)};
}

void Allocation::place(uint32_t tile, const Room& room) {
  // Persistent buffers lie in the order in which they were made, so the weights of repeated layers lie alike.
  int64_t persistent = 0;
  std::vector<BufferId> ids;
  std::vector<PackedBuffer> buffers;
  for (const BufferId id : buffers_of_tile_[tile]) {
    if (program_.buffers[id].persistent) {
      depths_[id] = persistent += unplaced(id).bytes;
    } else {
      ids.push_back(id);
      buffers.push_back(unplaced(id));
    }
  }
  int64_t deepest = pack_in_order(buffers, lives_.calls);
  if (persistent + deepest > room.least) {
    const int64_t peak = find_peak(buffers, lives_.calls).bytes;
    if (peak < deepest && persistent + peak <= room.most) {
      std::vector<PackedBuffer> tighter = buffers;
      const int64_t depth = pack_by_size(tighter, lives_.calls, std::max(peak, room.least - persistent));
      if (depth < deepest) buffers = std::move(tighter);
      deepest = std::min(deepest, depth);
    }
  }
  extents_[tile] = persistent + deepest;
  for (size_t i = 0; i < ids.size(); ++i) depths_[ids[i]] = persistent + buffers[i].depth;
}

OutOfMemory Allocation::failure(TileId tile, int64_t other_bytes, int64_t capacity, uint32_t chip) const {
  constexpr size_t shown = 5;
  std::vector<PackedBuffer> buffers;
  for (const BufferId id : buffers_of(tile)) buffers.push_back(unplaced(id));
  const Peak peak = find_peak(buffers, lives_.calls);
  std::map<std::string, int64_t> by_name = {{"code, descriptors and stacks", other_bytes}};
  for (const BufferId id : buffers_of(tile)) {
    const Buffer& buffer = program_.buffers[id];
    if (!peak.includes(life(id))) continue;
    by_name[fmt::format("{} '{}'", buffer.persistent ? "tensor" : "data for", program_.labels[buffer.label])] +=
        buffer.bytes;
  }
  std::vector<std::pair<std::string, int64_t>> largest(by_name.begin(), by_name.end());
  std::stable_sort(largest.begin(), largest.end(), [](const auto& a, const auto& b) { return a.second > b.second; });
  std::vector<std::string> phrases;
  for (size_t i = 0; i < std::min(shown, largest.size()); ++i) {
    phrases.push_back(fmt::format("{} {}", largest[i].first, kibibytes(largest[i].second)));
  }
  const uint32_t step = peak.function_steps.empty() ? peak.step : peak.function_steps.begin()->second;
  const int64_t needed = extent(tile) + other_bytes;
  return OutOfMemory(
      "tile {}:{} needs {} ({} bytes) of its {} {}. Largest: {}", chip, tile.value, kibibytes(needed), needed,
      kibibytes(capacity),
      step == 0 ? "before any step" : fmt::format("at step '{}'", program_.labels[program_.steps[step].label]),
      fmt::join(phrases, ", "));
}

}  // namespace ipusim::compiler
