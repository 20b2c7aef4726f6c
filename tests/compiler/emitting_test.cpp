// Placing buffers and ordering messages, on tile programs that are made up for the purpose.

#include "compiler/tile/emit.hpp"
#include "compiler/tile/packing.hpp"
#include "spec/machine/timing.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

/// Buffers outside any function and within two, of which the second is also called by the first.
std::vector<PackedBuffer> random_lives(Random& random, Calls& calls) {
  constexpr int64_t steps = 120;
  calls = {{0, {40, 44, 48}}, {1, {40, 44, 48, 90}}};
  std::vector<PackedBuffer> buffers;
  for (int i = 0; i < 200; ++i) {
    const auto first = static_cast<uint32_t>(random.between(0, steps));
    const auto length = static_cast<uint32_t>(random.between(0, random.among({1, 1, 1, 4, 4, 30, 100})));
    buffers.push_back({{first, first + length, random.among<uint32_t>({Life::outside, Life::outside, 0, 1})},
                       8 * random.between(1, random.among({8, 100, 2000}))});
  }
  return buffers;
}

/// Checks that no two of the buffers that are live then overlap.
void expect_apart(const std::vector<PackedBuffer>& buffers, const Calls& calls) {
  for (const PackedBuffer& a : buffers) {
    ASSERT_GE(a.depth, a.bytes);
    for (const PackedBuffer& b : buffers) {
      if (&a == &b || a.depth <= b.depth - b.bytes || b.depth <= a.depth - a.bytes) continue;
      const auto is_live = [&](const Life& life, uint32_t step) {
        if (life.function == Life::outside || a.life.function == b.life.function)
          return life.first <= step && step <= life.last;
        return std::ranges::count(calls.at(life.function), step) > 0;
      };
      // Lives that meet do so where one of them starts, or at a call.
      for (const uint32_t step : {a.life.first, b.life.first, 40U, 44U, 48U, 90U})
        ASSERT_FALSE(is_live(a.life, step) && is_live(b.life, step));
    }
  }
}

TEST(Packing, KeepsLiveBuffersApartAndWastesLittle) {
  int64_t peaks = 0;
  int64_t depths = 0;
  for (uint32_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    Calls calls;
    std::vector<PackedBuffer> buffers = random_lives(random, calls);
    const int64_t peak = find_peak(buffers, calls).bytes;
    EXPECT_GE(pack_in_order(buffers, calls), peak);
    expect_apart(buffers, calls);
    const int64_t depth = pack_by_size(buffers, calls, peak);
    expect_apart(buffers, calls);
    EXPECT_EQ(depth, std::ranges::max(buffers, {}, &PackedBuffer::depth).depth);
    EXPECT_GE(depth, peak);
    peaks += peak;
    depths += depth;
  }
  EXPECT_LT(depths, peaks * 105 / 100);
}

/// A program for one tile, whose last exchange needs a large buffer while a small one is live. If buffers took the
/// first gap in turn, the small one would lie beyond an earlier one and leave no room for the large one before it.
TileProgram awkward_lives(int64_t large_bytes) {
  TileProgram program{.labels = {"main", "early", "late"}};
  program.buffers = {{TileId{0}, 1, 300 << 10}, {TileId{0}, 1, 8}, {TileId{0}, 2, large_bytes}};
  const auto copy = [](BufferId from, BufferId to) { return Exchange{{{{to}, {{from, {0, 4}, {0, 4}}}}}}; };
  program.steps = {{0, Control{Control::Kind::program}},
                   {1, copy(0, 0)},
                   {1, copy(0, 1)},
                   {2, copy(1, 2)},
                   {0, Control{Control::Kind::end}}};
  return program;
}

TEST(Packing, FillsATileOrSaysWhatItNeeds) {
  const Machine machine = load_machine("small");
  EXPECT_LT(emit(awkward_lives(600 << 10), machine).max_tile_bytes, 610 << 10);
  EXPECT_THAT(error_of([&] { emit(awkward_lives(620 << 10), machine); }),
              testing::ContainsRegex("needs 62[5-9] KiB .* at step 'late'. Largest: data for 'late' 620 KiB"));
}

/// One exchange between the tiles of a chip, and the cycles of its busiest port.
class TimedExchange {
 public:
  explicit TimedExchange(uint32_t tiles)
      : machine_(machine_named("mk2", {fmt::format("chip.tiles={}", tiles)})), sent_(tiles), received_(tiles) {
    program_.tiles = tiles;
  }

  void add(const std::vector<uint32_t>& receivers, const std::vector<uint32_t>& senders, uint32_t bytes) {
    Multicast& multicast = exchange_.multicasts.emplace_back();
    // Every tile receives something here, so only neighbours can take a message at the broadcast rate.
    const bool neighbours = receivers.back() - receivers.front() + 1 == receivers.size();
    const int64_t cycles = port_cycles(machine_, {0, bytes}, neighbours ? std::ssize(receivers) : 1).value;
    for (const uint32_t tile : receivers) {
      multicast.receivers.push_back(buffer(tile, bytes * std::ssize(senders)));
      received_[tile] += cycles * std::ssize(senders);
    }
    for (const uint32_t tile : senders) {
      const auto offset = static_cast<uint32_t>(bytes * multicast.messages.size());
      multicast.messages.push_back({buffer(tile, bytes), {0, bytes}, {offset, bytes}});
      sent_[tile] += cycles;
    }
  }

  /// The cycles that the simulated exchange takes, over those of the busiest port and the longest latency.
  double over_bound() {
    program_.labels = {"main"};
    program_.steps = {{0, Control{Control::Kind::program}}, {0, exchange_}, {0, Control{Control::Kind::end}}};
    const int64_t cycles = engine_for(emit(program_, machine_))->run().exchange.value;
    const Cycles latency = exchange_latency(machine_, {machine_, TileId{0}}, {machine_, TileId{program_.tiles - 1}});
    return static_cast<double>(cycles) /
           static_cast<double>(std::max(std::ranges::max(sent_), std::ranges::max(received_)) + latency.value);
  }

 private:
  BufferId buffer(uint32_t tile, int64_t bytes) {
    program_.buffers.push_back({TileId{tile}, 0, bytes});
    return static_cast<BufferId>(program_.buffers.size() - 1);
  }

  Machine machine_;
  TileProgram program_;
  Exchange exchange_;
  std::vector<int64_t> sent_;
  std::vector<int64_t> received_;
};

std::vector<uint32_t> tile_range(uint32_t first, uint32_t count, uint32_t step = 1) {
  std::vector<uint32_t> tiles(count);
  for (uint32_t i = 0; i < count; ++i) tiles[i] = first + i * step;
  return tiles;
}

TEST(MessageOrder, TheRowsAndColumnsOfAProductComeNearTheBound) {
  constexpr uint32_t side = 16;
  TimedExchange exchange(side * side);
  std::vector<uint32_t> senders = tile_range(0, side * side);
  std::mt19937 shuffler(1);
  for (const bool rows : {true, false}) {
    std::ranges::shuffle(senders, shuffler);
    for (uint32_t line = 0; line < side; ++line) {
      const auto own = std::span(senders).subspan(size_t{line} * side, side);
      exchange.add(rows ? tile_range(line * side, side) : tile_range(line, side, side), {own.begin(), own.end()},
                   rows ? 256 : 416);
    }
  }
  EXPECT_THAT(exchange.over_bound(), testing::AllOf(testing::Gt(0.9), testing::Lt(1.1)));
}

TEST(MessageOrder, AllToAllsInGroupsComeNearTheBound) {
  for (const uint32_t size : {3, 4, 7, 16}) {
    const uint32_t groups = 256 / size;
    TimedExchange exchange(256);
    for (uint32_t tile = 0; tile < groups * size; ++tile) {
      std::vector<uint32_t> others = tile_range(tile % groups, size, groups);
      std::erase(others, tile);
      exchange.add({tile}, others, 2048);
    }
    EXPECT_THAT(exchange.over_bound(), testing::AllOf(testing::Gt(0.9), testing::Lt(1.1))) << size;
  }
}

}  // namespace
}  // namespace ipusim::test
