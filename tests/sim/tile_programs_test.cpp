// Workers, syncs and exchanges, as tile code sees them.

#include "runtime/device/bare_program.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"
#include "tests/support/process.hpp"

namespace ipusim::test {
namespace {

BareResult run(const std::string& elf, uint32_t tiles, const Machine& machine = load_machine("small")) {
  return run_bare_program(*device_for(machine), ElfFile::parse(content_of(elf), elf), {tiles, Cycles{100'000'000}});
}

std::string failure(const std::string& source, uint32_t tiles) {
  return error_of<ApplicationError>([&] { run(compile_for_tile(source), tiles); });
}

/// Each tile runs the descriptors that `body` adds, and exits with the first word that it received.
std::string exchanging(const std::string& body) {
  return R"cpp(
           uint32_t list[100], out[1024], in[1024];
           int run() {
             const uint32_t self = out[0] = tile::read_csr<isa::Csr::tile>();
             uint32_t* end = list;
             bool broadcast = false;
             const auto send = [&](uint32_t bytes) {
               end = isa::encode({isa::DescriptorKind::send, 0, 0, {tile::address_of(out), bytes}, 0, false, broadcast},
                                 end);
             };
             const auto receive = [&](uint32_t peer, uint32_t index, uint32_t bytes) {
               end = isa::encode(
                   {isa::DescriptorKind::receive, peer, index, {tile::address_of(in), bytes}, 0, false, broadcast},
                   end);
             };
         )cpp" +
         body + "; tile::exchange(list, end - list); return in[0]; }";
}

TEST(Tile, TheSupervisorAloneIssuesEveryCycle) {
  const RunCounters counters =
      run(assemble("li t0, 1000; 1: addi t0, t0, -1; bnez t0, 1b; li a7, 93; ecall"), 1).counters;
  EXPECT_EQ(counters.instructions, 2003);
  EXPECT_EQ(counters.total(), Cycles{2003});
}

TEST(Tile, WorkersIssueOnceARotationHoweverManyRun) {
  const auto cycles = [](int workers) {
    const std::string start = fmt::format(
        "la a0, 2f; li a2, {}; .insn r4 0x0b, 0, 0, x0, a0, x0, a2; .insn r4 0x0b, 1, 0, x0, x0, x0, x0;", workers);
    return run(assemble(start + "li a0, 0; li a7, 93; ecall; 2: li t0, 1000; 1: addi t0, t0, -1; bnez t0, 1b; .insn r4 "
                                "0x0b, 2, 0, x0, x0, x0, x0"),
               1)
        .counters.total()
        .value;
  };
  EXPECT_NEAR(cycles(1), 6 * 2002, 20);
  EXPECT_NEAR(cycles(6), 6 * 2002, 20);
}

TEST(Tile, ExecutesCodeThatItHasJustWritten) {
  EXPECT_THAT(
      run(assemble("la t0, 1f; lw t1, 2f; sw t1, 0(t0); fence.i; 1: li a0, 1; li a7, 93; ecall; 2: li a0, 7"), 1)
          .exit_codes,
      testing::ElementsAre(7));
}

TEST(Exchange, MovesDataRoundARing) {
  EXPECT_THAT(run(compile_for_tile(exchanging("send(64); receive((self + 1) % 4, 0, 64)")), 4).exit_codes,
              testing::ElementsAre(1, 2, 3, 0));
}

TEST(Exchange, TimeIsWidthAndDistanceAndAMulticastIsNoSlower) {
  const Machine mk2 = load_machine("mk2");
  const auto cycles = [&](const std::string& receivers, int bytes) {
    const std::string body =
        fmt::format("if (self == 0) send({0}); else if ({1}) receive(0, 0, {0})", bytes, receivers);
    return run(compile_for_tile(exchanging(body)), 1472, mk2).counters.exchange.value;
  };
  EXPECT_EQ(cycles("self == 1", 4), 59 + 1);
  EXPECT_EQ(cycles("self == 1", 4004), 59 + 1 + 1000);
  EXPECT_EQ(cycles("self == 1471", 4004), 59 + 1 + 1000 + 22 * 2 + 15 * 4);
  EXPECT_EQ(cycles("true", 4004), cycles("self == 1471", 4004));
}

TEST(Exchange, ABroadcastIsTwiceAsFastIfFourTilesTakeItAndAllAskForThat) {
  const auto cycles = [](const std::string& marked, int receivers) {
    const std::string body =
        fmt::format("broadcast = {}; if (self == 0) send(4000); else if (self >= 4) receive(0, 0, 4000)", marked);
    // The receivers are all in the second island.
    return run(compile_for_tile(exchanging(body)), 4 + receivers).counters.exchange.value - 59 - 2;
  };
  EXPECT_EQ(cycles("true", 4), 500);
  EXPECT_EQ(cycles("true", 3), 1000);
  EXPECT_EQ(cycles("self != 5", 4), 1000);
}

TEST(Exchange, ABroadcastNeedsThePathsOfItsReceiversNeighbours) {
  // Tiles 0 and 1 each send to four of the tiles from 4 to 11.
  const auto cycles = [](const std::string& sender) {
    const std::string body =
        fmt::format("broadcast = true; if (self < 2) send(4000); else if (self >= 4) receive({}, 0, 4000)", sender);
    return run(compile_for_tile(exchanging(body)), 12).counters.exchange.value - 59 - 4;
  };
  EXPECT_EQ(cycles("self / 2 % 2"), 500);
  EXPECT_EQ(cycles("self % 2"), 1000);
}

TEST(Exchange, SendersToOneTileTakeTurns) {
  const std::string gather = "if (self > 0) send(4000); else for (int i = 1; i < 4; ++i) receive(i, 0, 4000)";
  EXPECT_EQ(run(compile_for_tile(exchanging(gather)), 4).counters.exchange, Cycles{59 + 3 * 1000});
}

TEST(Exchange, MistakesStopTheDeviceWhichThenWorksAgain) {
  EXPECT_THAT(failure(exchanging("if (self == 1) receive(0, 0, 8); else send(4)"), 2),
              Says("tile 0:1", "no such send"));
  EXPECT_THAT(
      failure(exchanging("if (self == 1) { receive(0, 1, 4); receive(0, 0, 4); } else { send(4); send(4); }"), 2),
      Says("cannot complete"));
  EXPECT_THAT(failure(exchanging("send(620 << 10)"), 1), Says("bad address"));
  EXPECT_THAT(failure(exchanging("if (self == 2) return 0"), 4), Says("tile 0:2", "3 tiles wait"));
  EXPECT_THAT(run(compile_for_tile(exchanging("send(4); receive(1 - self, 0, 4)")), 2).exit_codes,
              testing::ElementsAre(1, 0));
}

TEST(Exchange, TransfersBeyondTheChipAreChecked) {
  const auto with = [](const std::string& kind) {
    return "end = isa::encode({isa::DescriptorKind::" + kind + ", 1 << 16, 0x10000, {tile::address_of(in), 4}}, end)";
  };
  EXPECT_THAT(failure(exchanging(with("link_send")), 1), Says("tile 1:0", "outside the sync group"));
  EXPECT_THAT(failure(exchanging(with("link_send") + "; tile::exchange<isa::Zone::system>(list, end - list)"), 1),
              Says("outside the sync group"));
  EXPECT_THAT(failure(exchanging(with("link_receive") + "; tile::exchange<isa::Zone::system>(list, end - list)"), 1),
              Says("no match"));
  EXPECT_THAT(failure(exchanging(with("remote_read")), 1), Says("remote buffer 65536 has no row"));
  EXPECT_THAT(failure(exchanging(with("stream_read")), 1), Says("stream 65536 does not exist"));
  EXPECT_THAT(failure(exchanging("tile::write_csr<isa::Csr::sync_group>(3); tile::sync<isa::Zone::system>()"), 1),
              Says("sync group 0x3"));
}

TEST(Exchange, DescriptorsForManyTilesAreChecked) {
  const auto refusal = [](const std::string& kind, uint32_t peer, uint32_t runs) {
    return failure(exchanging(fmt::format("end = isa::encode({{isa::DescriptorKind::{}, {}, 7, "
                                          "{{tile::address_of(in), 4, 1, {{{{{}, 4}}}}}}}}, end); "
                                          "tile::exchange<isa::Zone::system>(list, end - list)",
                                          kind, peer, runs)),
                   1);
  };
  EXPECT_THAT(refusal("link_broadcast", 0 << 16 | 1, 1), Says("message 7", "outside the sync group"));
  EXPECT_THAT(refusal("link_broadcast", 1 << 16 | 0, 1), Says("message 7", "outside the sync group"));
  EXPECT_THAT(refusal("link_scatter", 10, 7), Says("message 7", "tile 0:10"));
  EXPECT_THAT(refusal("link_gather", 3, 2), Says("message 7", "tile 0:3", "no match"));
}

TEST(Sync, TakesThePublishedTimeOnMk2AndLessIfTheLastToArriveIsNearTheSpine) {
  const auto cycles = [](int late_tile) {
    const std::string program =
        assemble(fmt::format("csrr t0, 0xcc0; li t1, {}; bne t0, t1, 2f; li t0, 100; 1: addi t0, t0, -1; bnez t0, 1b; "
                             "2: .insn r4 0x0b, 3, 0, x0, x0, x0, x0; li a0, 0; li a7, 93; ecall",
                             late_tile));
    return run(program, 1472, load_machine("mk2")).counters.sync.value;
  };
  EXPECT_EQ(cycles(1471), 150);
  EXPECT_EQ(cycles(0), 150 - 22 * 2);
}

TEST(Exchange, AFirstTileWithAnEmptyListIsNotTakenForOneThatSitsOut) {
  const std::string body =
      "if (self != 0) { send(4); receive(3 - self, 0, 4); }"
      "if (self == 0) tile::skip(1); else tile::exchange(list, end - list); out[0] += 10";
  EXPECT_THAT(run(compile_for_tile(exchanging(body)), 3).exit_codes, testing::ElementsAre(0, 12, 11));
}

TEST(Sync, ATileThatSitsOutRejoinsAtTheRightOne) {
  const std::string body =
      "if (self == 1) tile::skip(3); else for (int i = 0; i < 3; ++i) tile::sync(); send(4); receive(1 - self, 0, 4)";
  const BareResult result = run(compile_for_tile(exchanging(body)), 2);
  EXPECT_THAT(result.exit_codes, testing::ElementsAre(1, 0));
  EXPECT_EQ(result.counters.syncs, 4);
}

}  // namespace
}  // namespace ipusim::test
