// The commands and settings that work through the board controller.

#include "tests/tools/command.hpp"

namespace ipusim::test {
namespace {

using testing::ContainsRegex;

Words on_small(Words arguments, const Words& settings) {
  arguments.insert(arguments.end(), {"--config", "small"});
  for (const std::string& setting : settings) arguments.insert(arguments.end(), {"--set", setting});
  return arguments;
}

std::string exits_at_once() { return assemble("li a0, 0\nli a7, 93\necall"); }

TEST(Memtest, PassesSoundMemoryAndNamesABadCell) {
  EXPECT_EQ(json_of(on_small({"memtest"}, {"chips=2"}))["bytes"], 32 * (624 << 10));
  const auto found = json_of(
      on_small({"memtest"}, {"chips=2", "faults={kind: stuck_bit, event: now, chip: 1, tile: 9, address: 0xabfff}"}),
      1);
  EXPECT_EQ(found["bad_cells"], nlohmann::json::parse(R"([{"chip": 1, "tile": 9, "address": 704511}])"));
}

TEST(Linktest, MeasuresEachLinkAndNamesOneWithErrors) {
  const auto sound = json_of(on_small({"linktest"}, {"chips=6", "topology=torus"}));
  ASSERT_EQ(sound["links"].size(), 9);
  // Less the packets' headers.
  for (const auto& link : sound["links"]) EXPECT_NEAR(link["bytes_per_second"].get<double>(), 32e9 * 512 / 604, 1e9);

  const Served served("ipu", on_small({}, {"chips=4"}));
  json_of({"inject", "--device", served.socket,
           "[{kind: link_errors, event: now, chip: 2, peer: 0, count: 2}, {kind: link_errors, event: now, chip: 2, "
           "peer: 3, count: 99}]"});
  const Finished tested = ipusim({"linktest", "--device", served.socket});
  EXPECT_THAT(failure(1, tested), Says("2 of 4 links"));
  EXPECT_THAT(tested.out, ContainsRegex("link 0-2: up, .* 2 retries\n.*link 2-3: down"));
  EXPECT_EQ(served.info()["links"][3]["failures"], 1);
  EXPECT_EQ(json_of({"linktest", "--device", served.socket})["failed"], 0);
}

TEST(InjectedFault, GivesStatusThreeForAFaultOfTheDevice) {
  const auto run = [](const std::string& fault) {
    return ipusim(on_small({"exec", exits_at_once()}, {"faults=" + fault}));
  };
  EXPECT_THAT(failure(3, run("{kind: hung_tile, event: run}")), Says("tile 0:0 has hung", "IPU_RESET"));
  EXPECT_THAT(failure(3, run("{kind: mailbox_timeout, event: mailbox}")), Says("does not answer", "FULL_RESET"));
  EXPECT_THAT(failure(3, run("{kind: surprise_removal}")), Says("removed"));
  EXPECT_THAT(failure(2, run("{kind: link_down}")), Says("no link"));
}

TEST(TrafficLog, NamesRegistersFlagsDescriptorsAndFaults) {
  json_of(on_small({"exec", exits_at_once()},
                   {"log.traffic=" + scratch("log"), "faults={kind: lost_interrupt, event: dma}"}));
  const std::string log = content_of(scratch("log"));
  EXPECT_THAT(log, Says("write     CONTROL = 0x40 (restart_board)", "read      MAILBOX_STATUS = 0x2 (done)",
                        "dma       to_tiles bytes=", "interrupt lost", "FAULT     {kind: lost_interrupt",
                        "STATE = 0x3 (halted)"));
  EXPECT_THAT(log, testing::Not(Says("BROKEN")));
  EXPECT_THAT(failure(2, ipusim(on_small({"reset"}, {"log.traffic=" + scratch("none/log")}))),
              Says("cannot write the log"));
}

TEST(Firmware, OfTheBoardCanBeReplaced) {
  std::string source = content_of(source_folder() / "firmware/board/controller.cpp");
  source.replace(source.find("firmware_version = 1"), 20, "firmware_version = 42");
  const std::string mine = compile_for_tile(source + "int run() { board::boot(); }");
  EXPECT_EQ(json_of(on_small({"reset"}, {"firmware.board=" + mine}))["firmware_version"], 42);

  const auto with = [](const std::string& program) {
    return ipusim(on_small({"reset"}, {"firmware.board=" + program}));
  };
  const Finished crashed = with(assemble("lw a0, 0(zero)"));
  EXPECT_EQ(crashed.status, 3);
  EXPECT_THAT(crashed.err, Says("firmware stopped with bad_load", "does not answer"));
  EXPECT_THAT(failure(3, with(assemble("1: j 1b"))), Says("does not answer"));
  EXPECT_THAT(failure(2, with(assemble(".bss\n.space 100000"))), Says("outside the board controller's memory"));
  EXPECT_THAT(failure(2, with(scratch("missing.elf"))), Says("missing.elf"));
}

TEST(Firmware, OfTheTilesCanBeReplacedAndIsPartOfTheCacheKey) {
  const std::string folder = source_folder() / "firmware";
  const Finished built = Process({tile_compiler(),
                                  "--target=riscv32",
                                  "-march=rv32imf_zfh",
                                  "-mabi=ilp32f",
                                  "-mno-relax",
                                  "-std=c++20",
                                  "-O1",
                                  "-ffreestanding",
                                  "-nostdlib",
                                  "-fuse-ld=lld",
                                  "-fno-exceptions",
                                  "-fno-strict-aliasing",
                                  "-I",
                                  source_folder(),
                                  "-Wl,-T," + folder + "/tile.ld,--nmagic",
                                  folder + "/boot.cpp",
                                  folder + "/memory.cpp",
                                  folder + "/supervisor.cpp",
                                  folder + "/vertices.cpp",
                                  "-o",
                                  scratch("slow.elf")})
                             .wait();
  ASSERT_EQ(built.status, 0) << built.err;
  const auto data = onnx_test_data() / "pytorch-converted/test_Conv2d";
  const Words run = {"run", data / "model.onnx", "--data", data / "test_data_set_0", "--cache", scratch("cache")};
  const auto shipped = json_of(on_small(run, {}));
  const auto replaced = json_of({"run", run[1], run[2], run[3], run[4], run[5], "--config",
                                 scratch_file("mine.yaml", "extends: small\nfirmware: {tile: slow.elf}")});
  EXPECT_EQ(replaced["outputs"], shipped["outputs"]);
  EXPECT_NE(replaced["instructions"], shipped["instructions"]);
  EXPECT_THAT(failure(2, ipusim(on_small(run, {"firmware.tile=" + exits_at_once()}))), Says(".elf"));
}

}  // namespace

}  // namespace ipusim::test
