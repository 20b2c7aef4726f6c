#include "compiler/tile_api/array.hpp"

#include "support/error.hpp"

namespace ipusim::tiles {

std::vector<Stretch> spread_over(const std::vector<Location>& tiles, int64_t elements) {
  std::vector<Stretch> stretches;
  const auto count = std::ssize(tiles);
  for (int64_t i = 0; i < count; ++i)
    stretches.push_back({tiles[i], elements / count + (i < elements % count ? 1 : 0)});
  return stretches;
}

Slice Slice::part(int64_t from, int64_t count) const {
  if (from < 0 || count < 0 || count > size || from > size - count) {
    throw InputError("a slice of {} elements has no {} from number {}", size, count, from);
  }
  return {program, array, first + from, count};
}

}  // namespace ipusim::tiles
