#include "compiler/tile/allocation.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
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
      extents_(program.tiles, std::numeric_limits<int64_t>::max()) {
  for (BufferId buffer = 0; buffer < program.buffers.size(); ++buffer) {
    if (lives_.buffers[buffer].used()) buffers_of_tile_[program.tile_of(buffer).value].push_back(buffer);
  }
  parallel_for(program.tiles, [&](uint32_t tile) {
    place(tile, [&](std::span<PackedBuffer> buffers, int64_t) { return pack_in_order(buffers, lives_.calls); });
  });
  tighten(rooms);
}

PackedBuffer Allocation::unplaced(BufferId buffer) const {
  return {lives_.buffers[buffer], round_up(program_.buffers[buffer].bytes, alignment)};
}

Peak Allocation::peak_of(TileId tile) const {
  std::vector<PackedBuffer> buffers;
  for (const BufferId id : buffers_of(tile)) buffers.push_back(unplaced(id));
  return find_peak(buffers, lives_.calls);
}

void Allocation::place(uint32_t tile, const Packer& pack) {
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
  const int64_t extent = persistent + pack(buffers, persistent);
  if (extent >= extents_[tile]) return;
  extents_[tile] = extent;
  for (size_t i = 0; i < ids.size(); ++i) depths_[ids[i]] = persistent + buffers[i].depth;
}

void Allocation::tighten(std::span<const Room> rooms) {
  std::vector<uint32_t> tiles;
  for (uint32_t tile = 0; tile < program_.tiles; ++tile) {
    if (extents_[tile] > rooms[tile].least) tiles.push_back(tile);
  }
  std::vector<int64_t> peaks(program_.tiles);
  parallel_for(tiles.size(), [&](size_t i) { peaks[tiles[i]] = peak_of(TileId{tiles[i]}).bytes; });
  // The tiles that are least likely to fit go first, a batch at a time, and the work ends with the first that does not.
  std::ranges::stable_sort(tiles, {}, [&](uint32_t tile) { return rooms[tile].most - peaks[tile]; });
  constexpr size_t batch = 32;
  std::span<const uint32_t> left = tiles;
  for (bool fits = left.empty() || peaks[left[0]] <= rooms[left[0]].most; fits && !left.empty();) {
    const auto now = left.first(std::min(batch, left.size()));
    left = left.subspan(now.size());
    parallel_for(now.size(), [&](size_t i) {
      const uint32_t tile = now[i];
      place(tile, [&](std::span<PackedBuffer> buffers, int64_t persistent) {
        return pack_by_size(buffers, lives_.calls, std::max(peaks[tile], rooms[tile].least) - persistent);
      });
    });
    fits = std::ranges::all_of(now, [&](uint32_t tile) { return extents_[tile] <= rooms[tile].most; });
  }
  for (const uint32_t tile : left) extents_[tile] = peaks[tile];
}

OutOfMemory Allocation::failure(TileId tile, int64_t other_bytes, int64_t capacity, uint32_t chip) const {
  constexpr size_t shown = 5;
  const Peak peak = peak_of(tile);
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
  OutOfMemory error(
      "tile {}:{} needs {} ({} bytes) of its {} {}. Largest: {}. For what to try, see docs/plans.md#memory", chip,
      tile.value, kibibytes(needed), needed, kibibytes(capacity),
      step == 0 ? "before any step" : fmt::format("at step '{}'", program_.labels[program_.steps[step].label]),
      fmt::join(phrases, ", "));
  error.shortfall = needed - capacity;
  return error;
}

}  // namespace ipusim::compiler
