#include "sim/links/packet_router.hpp"
#include "spec/machine/topology.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

using Messages = std::vector<sim::PacketRouter::Message>;

/// Cycles are nanoseconds.
Machine machine_with(int chips, const std::string& topology = "ladder") {
  return machine_named(
      "small", {"chip.clock=1 GHz", fmt::format("chips={}", chips), "topology=" + topology, "link.entry_latency=240 ns",
                "link.board_latency=200 ns", "link.rail_latency=100 ns", "link.packet_bytes=256",
                "link.header_bytes=32", "link.packet_cycles=12", "link.packet_interval=0 ns"});
}

/// From every tile of a chip to the same tile of another, for each pair.
double nanoseconds(const Machine& machine, const std::vector<std::pair<uint32_t, uint32_t>>& pairs, uint32_t bytes,
                   uint32_t tiles = 16) {
  Messages messages;
  for (const auto& [from, to] : pairs) {
    for (uint32_t tile = 0; tile < tiles; ++tile) messages.push_back({from * 16 + tile, to * 16 + tile, bytes});
  }
  sim::PacketRouter router(machine);
  router.carry(messages);
  Cycles last;
  for (const auto& message : messages) last = std::max(last, router.finish_time(message.to));
  return static_cast<double>(last.value);
}

TEST(Topology, RoutesUseOnlyLinksThatExistAndAreShortest) {
  for (uint32_t chips = 1; chips <= 64; ++chips) {
    for (const char* topology : {"ladder", "torus"}) {
      const Machine machine = machine_with(static_cast<int>(chips), topology);
      const bool torus = machine.topology == Machine::torus;
      const int64_t boards = (chips + 1) / 2;
      const auto distance = [&](int64_t a, int64_t b) {
        const int64_t along = std::abs(a / 2 - b / 2);
        return (torus ? std::min(along, boards - along) : along) + (a + b) % 2;
      };
      for (uint32_t pair = 0; pair < chips * chips; ++pair) {
        const ChipId from{pair / chips};
        const ChipId to{pair % chips};
        if (from == to) continue;
        const ChipId next = next_hop(machine, from, to);
        ASSERT_TRUE(next.value < chips && distance(from.value, next.value) == 1);
        // Round a torus, the short rail can force a detour.
        ASSERT_LE(hops_between(machine, from, to), distance(from.value, to.value) + (torus && chips % 2 == 1 ? 2 : 0));
      }
    }
  }
}

TEST(Topology, GroupsMeetOnlyAtTheirGateways) {
  for (int chips = 1; chips <= 64; ++chips) {
    for (const int64_t group : {4, 12, 16}) {
      Machine machine = machine_with(chips, chips % 3 == 0 ? "torus" : "ladder");
      machine.link.group_chips = group;
      for (int pair = 0; pair < chips * chips; ++pair) {
        const ChipId to{pair % chips};
        int hops = 0;
        for (ChipId at{pair / chips}; at != to; ++hops) {
          const ChipId next = next_hop(machine, at, to);
          ASSERT_TRUE(std::cmp_less(next.value, chips) && hops < 30);
          ASSERT_TRUE(share_a_group(machine, at, next) ||
                      (at.value % 4 == 0 && at.value % group == next.value % group));
          at = next;
        }
      }
    }
  }
  // Four ladders of 22 links, and four rings of four.
  EXPECT_EQ(links_of(load_machine("pod64")).size(), 4 * 22 + 4 * 4);
}

TEST(Links, EachHopAddsItsLatency) {
  const Machine ladder = machine_with(16);
  const auto word_to = [](const Machine& machine, uint32_t chip) { return nanoseconds(machine, {{0, chip}}, 4, 1); };
  EXPECT_NEAR(word_to(ladder, 2), 240 + 100 + 2 * 13 + 36 / 32.0, 1);
  EXPECT_NEAR(word_to(ladder, 1) - word_to(ladder, 2), 100, 1);
  EXPECT_NEAR(word_to(ladder, 14) - word_to(ladder, 2), 6 * (100 + 36 / 32.0), 1);
  EXPECT_EQ(word_to(machine_with(16, "torus"), 14), word_to(ladder, 2));
}

TEST(Links, TrafficSharesALinkOnlyInOneDirection) {
  const Machine machine = machine_with(8);
  constexpr uint32_t bytes = 256 << 10;
  const double alone = nanoseconds(machine, {{0, 2}}, bytes);
  EXPECT_NEAR(16 * bytes / alone, 32 * 256 / 288.0, 0.2);
  EXPECT_EQ(nanoseconds(machine, {{0, 2}, {2, 0}, {1, 3}}, bytes), alone);
  EXPECT_NEAR(nanoseconds(machine, {{0, 4}, {2, 6}}, bytes) / alone, 2, 0.02);
}

TEST(Links, OneTileIsSlowerThanItsPort) {
  EXPECT_NEAR((256 << 10) / nanoseconds(machine_with(2), {{0, 1}}, 256 << 10, 1), 256 / (64.0 + 12 + 288 / 32.0), 0.05);
}

/// When a tile has received what it was sent.
int64_t received_at(const Machine& machine, const Messages& messages, uint32_t tile) {
  sim::PacketRouter router(machine);
  router.carry(messages);
  return router.finish_time(tile).value;
}

TEST(Links, ShortPacketsHoldALinkForItsInterval) {
  Machine machine = machine_with(2);
  machine.exchange.island_cycles = 0;
  machine.link.packet_interval = 7'500;
  EXPECT_EQ(nanoseconds(machine, {{0, 1}}, 4, 9) - nanoseconds(machine, {{0, 1}}, 4, 1), 8 * 7.5);
}

TEST(Links, PacketsBeyondTheCreditsWaitForARoundTrip) {
  Machine machine = machine_with(2);
  machine.link.packet_cycles = 0;
  const auto gather = [&](int64_t credits) {
    machine.link.credits = credits;
    Messages messages;
    for (uint32_t tile = 0; tile < 16; ++tile) messages.push_back({16 + tile, 0, 4});
    return static_cast<double>(received_at(machine, messages, 0));
  };
  constexpr double sending = 36 / 32.0;
  constexpr double one_way = sending + 200 + 240 + 1;
  EXPECT_NEAR(gather(16), 1 + one_way + 15 * sending, 1);
  EXPECT_NEAR(gather(4), 1 + 4 * one_way + 3 * 200 + 3 * sending, 1);
  EXPECT_NEAR(gather(1), 1 + 16 * one_way + 15 * 200, 1);
}

TEST(Links, OneCopyOfABroadcastServesTheChipsOnItsWay) {
  const Machine machine = machine_with(8);
  constexpr uint32_t packets = 1000;
  const auto packet_time = [&](uint32_t first, uint32_t chips) {
    sim::PacketRouter router(machine);
    const auto times = router.carry(Messages{{.from = 0, .to = 16 * first, .bytes = 256 * packets, .chips = chips}});
    for (uint32_t chip = first; chip < first + chips; ++chip)
      EXPECT_NEAR(times.of(0, ChipId{chip}).value, router.finish_time(0).value, 1000) << chip;
    return static_cast<double>(router.finish_time(0).value) / packets;
  };
  // The port reads a packet once. The rail then carries a copy for each other board, and the board's link one beside
  // them.
  constexpr double port = 64 + 12, link = 288 / 32.0;
  EXPECT_NEAR(packet_time(2, 2), port + link, 0.01);
  EXPECT_NEAR(packet_time(0, 4), port + link, 0.01);
  EXPECT_NEAR(packet_time(0, 8), port + 3 * link, 0.01);
}

TEST(Links, TheWordsOfAScatterShareAPacket) {
  const Machine machine = machine_with(2);
  const Messages scatter = {{.from = 0, .to = 16, .bytes = 64, .tiles = 16}};
  EXPECT_EQ(received_at(machine, scatter, 16), (12 + 16) + 96 / 32 + 200 + 240 + (12 + 1));
  EXPECT_EQ(received_at(machine, scatter, 31), received_at(machine, scatter, 16) + 3 * machine.exchange.island_cycles);
}

}  // namespace
}  // namespace ipusim::test
