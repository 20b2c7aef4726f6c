// Shared blocks and known bytes, against plain arrays.

#include "sim/blocks/tile_memory.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace ipusim::test {
namespace {

using sim::AddressRange;
using sim::TileMemory;

class PlainAndTileMemory : public testing::Test {
 protected:
  static constexpr uint32_t size = 300;

  AddressRange any_range() {
    const uint32_t first = random_() % size, most = std::min(size - first, random_() % 3 == 0 ? size : 20);
    return {isa::memory_base + first, static_cast<uint32_t>(isa::memory_base + first + 1 + random_() % most)};
  }
  std::span<std::byte> plain(AddressRange range) {
    return std::span(plain_).subspan(range.begin - isa::memory_base, range.bytes());
  }
  void scramble(std::span<std::byte> bytes) {
    for (std::byte& byte : bytes) byte = static_cast<std::byte>(random_());
  }

  std::mt19937 random_{7};
  std::vector<std::byte> plain_{size}, storage_{size + TileMemory::slack_bytes};
  TileMemory memory_{std::span(storage_).first(size)};
};

TEST_F(PlainAndTileMemory, SharedBlocksReadAsCopiesWouldAndNeverChange) {
  std::vector<std::pair<sim::SharedBlock, std::vector<std::byte>>> given;
  for (int step = 0; step < 20'000; ++step) {
    const AddressRange range = any_range();
    const uint32_t kind = random_() % 100;
    if (kind < 40) {
      scramble(plain(range));
      const auto block = std::make_shared<std::byte[]>(range.bytes() + TileMemory::slack_bytes);
      std::ranges::copy(plain(range), block.get());
      given.emplace_back(block, std::vector(plain(range).begin(), plain(range).end()));
      memory_.share(range, block);
    } else if (kind < 60) {
      const bool whole = kind % 2 == 0;
      const std::span written = plain(range).first(whole ? range.bytes() : range.bytes() / 2);
      scramble(written);
      std::ranges::copy(written, memory_.writable(range, TileMemory::Write{whole}));
    } else if (kind < 99) {
      ASSERT_TRUE(std::ranges::equal(std::span(memory_.readable(range), range.bytes()), plain(range))) << step;
    } else {
      ASSERT_TRUE(std::ranges::equal(memory_.bytes(), plain_)) << step;
    }
  }
  for (const auto& [block, bytes] : given) ASSERT_TRUE(std::equal(bytes.begin(), bytes.end(), block.get()));
}

TEST_F(PlainAndTileMemory, ATimingOnlyMemoryKnowsJustWhatItHasLearnt) {
  memory_.set_timing_only(true);
  const auto is_set = [](std::byte flag) { return flag != std::byte{0}; };
  for (int step = 0; step < 20'000; ++step) {
    const AddressRange changed = any_range(), asked = any_range();
    const bool learns = random_() % 2 == 0;
    learns ? memory_.learn(changed) : memory_.forget(changed);
    std::ranges::fill(plain(changed), static_cast<std::byte>(learns));
    ASSERT_EQ(memory_.knows(asked), std::ranges::all_of(plain(asked), is_set)) << step;
    ASSERT_EQ(memory_.knows_any(asked), std::ranges::any_of(plain(asked), is_set)) << step;
  }
}

}  // namespace
}  // namespace ipusim::test
