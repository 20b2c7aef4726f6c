#include <fmt/format.h>

#include <algorithm>

#include "tests/rtl/runs.hpp"

namespace ipusim::test {
namespace {

using nlohmann::json;

class ModesLong : public testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  /// Runs a command with and without RTL.
  static void expect_as_the_model(const std::function<Words(const std::string& name)>& command,
                                  const Words& busy_blocks) {
    const auto& [chosen, mode] = GetParam();
    const Words blocks = chosen == "all" ? Words{"sync", "exchange", "amp", "vector"} : Words{chosen};
    Words settings = {"rtl.tiles=16"};
    for (const std::string& block : blocks) settings.push_back(fmt::format("rtl.{}={}", block, mode));
    const json modelled = json_of(with(command("model"), {}));
    const json found = json_of(with(command("rtl"), settings));
    EXPECT_EQ(found["cycles"], modelled["cycles"]);
    EXPECT_FALSE(modelled.contains("rtl"));
    EXPECT_EQ(found["rtl"].size(), blocks.size());
    for (const std::string& block : blocks) {
      const json& counts = found["rtl"].at(block);
      EXPECT_EQ(counts["transactions"] > 0, std::ranges::count(busy_blocks, block) == 1) << block;
      EXPECT_EQ(counts["clock_cycles"] > 0, counts["transactions"] > 0) << block;
      EXPECT_EQ(counts["mismatches"], 0) << block;
    }
  }
};

TEST_P(ModesLong, TheDigitsGiveTheSameBitsAndCycles) {
  expect_as_the_model(
      [](const std::string& name) {
        Words command = digits(false);
        command.insert(command.end(), {"--outputs", scratch(name)});
        return command;
      },
      {"sync", "exchange", "amp", "vector"});
  EXPECT_EQ(content_of(scratch("rtl/output_0.npy")), content_of(scratch("model/output_0.npy")));
}

/// A bench checks its own data.
TEST_P(ModesLong, AnAllReduceTakesTheSameCycles) {
  expect_as_the_model(
      [](const std::string&) { return Words{"bench", "all-reduce", "--replicas", "2", "--bytes", "20000"}; },
      {"sync", "exchange", "vector"});
}

INSTANTIATE_TEST_SUITE_P(Rtl, ModesLong,
                         testing::Combine(testing::Values("sync", "exchange", "amp", "vector", "all"),
                                          testing::Values("lockstep", "replace")));

Words all_blocks(const std::string& mode, Words more = {}) {
  more.insert(more.end(), {"rtl.sync=" + mode, "rtl.exchange=" + mode, "rtl.amp=" + mode, "rtl.vector=" + mode});
  return more;
}

TEST(Blocks, FollowTheMachineAndAnyNumberOfThreads) {
  const Words machine = {"exchange.bytes_per_cycle=7", "exchange.descriptor_cycles=5", "sync.base_cycles=1",
                         "chip.tiles_per_column=3",    "matrix.macs_f16=16",           "matrix.start_issues=4",
                         "rtl.tiles=[0:0, 0:3, 0:15]"};
  for (const std::string threads : {"1", "3"}) {
    const Words matmul = {"bench", "matmul", "--m",     "20",  "--k",       "30",
                          "--n",   "40",     "--dtype", "f16", "--threads", threads};
    EXPECT_EQ(json_of(with(matmul, all_blocks("replace", machine)))["cycles"],
              json_of(with(matmul, machine))["cycles"]);
  }
}

TEST(Blocks, ThePortMovesBroadcastsAndLinkCollectivesUnlessItDoesNotKnowThem) {
  for (const auto& [kind, tiles] :
       {std::pair("broadcast", "9"), {"broadcast", "40"}, {"scatter", "40"}, {"gather", "40"}}) {
    const Words bench = {"bench", kind, "--tiles", tiles, "--bytes", "100"};
    const json cycles = json_of(with(bench, {}))["cycles"];
    const json shipped = json_of(with(bench, {"rtl.exchange=replace", "rtl.tiles=2"}));
    EXPECT_EQ(shipped["cycles"], cycles) << kind;
    EXPECT_EQ(shipped["rtl"]["exchange"]["left_to_model"], 0) << kind;
    const json old = json_of(
        with(bench, {"rtl.exchange=lockstep", "rtl.tiles=2", "rtl.plugins.exchange=" + plugin("exchange_version_1")}));
    EXPECT_EQ(old["cycles"], cycles) << kind;
    EXPECT_GT(old["rtl"]["exchange"]["left_to_model"], 0) << kind;
  }
  const json too_wide =
      json_of(with({"bench", "broadcast", "--bytes", "100"}, {"rtl.exchange=replace", "exchange.bytes_per_cycle=16"}));
  EXPECT_GT(too_wide["rtl"]["exchange"]["left_to_model"], 0);
}

TEST(Blocks, ReplaceStreamsWeightsAndPipelinesAlike) {
  for (const Words& options : {Words{"--weights", "remote"}, Words{"--pipeline", "2"}, Words{"--float-traps"}}) {
    const auto run = [&](const std::string& mode) {
      Words command = digits();
      command.insert(command.end(), options.begin(), options.end());
      command.insert(command.end(), {"--outputs", scratch(mode)});
      const json cycles = json_of(with(command, all_blocks(mode, {"rtl.tiles=16"})))["cycles"];
      return std::pair(cycles, content_of(scratch(mode + "/output_0.npy")));
    };
    EXPECT_EQ(run("replace"), run("none")) << options[0];
  }
}

TEST(Blocks, ClocksStopWhileTilesCompute) {
  const auto clocks = [](int loops) {
    const std::string program =
        assemble(fmt::format("li a1, {}\n1: addi a1, a1, -1\nbnez a1, 1b\n"
                             ".insn r4 0x0b, 3, 0, x0, x0, x0, x0\nli a0, 0\nli a7, 93\necall",
                             loops));
    return json_of(with({"exec", program}, all_blocks("replace")))["rtl"];
  };
  const json brief = clocks(1);
  EXPECT_EQ(brief["sync"]["transactions"], 1);
  EXPECT_EQ(brief["amp"]["clock_cycles"], 0);
  EXPECT_EQ(clocks(1'000'000), brief);
}

TEST(BlocksLong, PassTheConformanceSuite) {
  for (const std::string mode : {"lockstep", "replace"}) {
    const json results = json_of(with({"conformance"}, all_blocks(mode, {"rtl.tiles=16"})));
    EXPECT_GE(results["passed"], 300);
    EXPECT_EQ(results["skipped"], 0);
  }
}

struct Bug {
  std::string block, fault;
  /// Whether it must show in a recorded transaction, which is numbered from 0.
  bool (*shows)(const json&, size_t);
};

std::ostream& operator<<(std::ostream& out, const Bug& bug) { return out << bug.block << '_' << bug.fault; }

class PlantedBugsLong : public testing::TestWithParam<Bug> {};

TEST_P(PlantedBugsLong, AreReportedAtTheirFirstTransaction) {
  const auto& [block, fault, shows] = GetParam();
  const Words lockstep = {"rtl." + block + "=lockstep", "rtl.tiles=[0:1]", "rtl.record=" + scratch("record")};
  json_of(with(digits(), lockstep));
  const std::string recording = scratch(fmt::format("record/{}-0{}.jsonl", block, block == "sync" ? "" : "-1"));
  const std::vector<json> transactions = transactions_in(recording);
  size_t first = 0;
  while (!shows(transactions.at(first), first)) ++first;
  const auto names_it =
      Says(fmt::format("rtl.{} on {}, cycle {}, transaction {} ", block, block == "sync" ? "chip 0" : "tile 0:1",
                       transactions[first]["cycle"].get<int64_t>(), first + 1),
           "in the RTL and", "in the model");

  Words buggy = lockstep;
  buggy.push_back(fmt::format("rtl.plugins.{}={}", block, plugin(block + "_" + fault)));
  const json stopped = json_of(with(digits(), buggy), 3);
  EXPECT_THAT(stopped["error"].get<std::string>(), names_it);
  EXPECT_EQ(stopped["rtl"][block]["mismatches"], 1);
  EXPECT_EQ(stopped["rtl"][block]["transactions"], first + 1);

  // What was recorded up to the failure shows it again, in the block alone.
  EXPECT_EQ(json_of({"replay", recording})["transactions"], first + 1);
  EXPECT_EQ(json_of({"replay", recording, "--plugin", plugin(block + "_" + fault)}, 1)["transactions"], first + 1);

  buggy.emplace_back("rtl.compare=data");
  EXPECT_EQ(ipusim(with(digits(), buggy)).status, fault == "time" ? 0 : 3);
}

TEST_P(PlantedBugsLong, ChangeTheRunWhenTheyReplaceTheModel) {
  const auto& [block, fault, shows] = GetParam();
  const auto run = [&, name = block](const std::string& design, int status) {
    Words command = digits();
    command.insert(command.end(), {"--outputs", scratch("out")});
    const json result = json_of(
        with(command, {"rtl." + name + "=replace", "rtl.tiles=16", "rtl.plugins." + name + "=" + design}), status);
    return std::pair(result.value("cycles", json()), content_of(scratch("out/output_0.npy")));
  };
  const auto good = run("", 0);
  const bool hangs = block == "sync" && fault == "data";
  const auto bad = run(plugin(block + "_" + fault), hangs ? 3 : 0);
  if (hangs) return;
  EXPECT_EQ(bad.first == good.first, fault == "data");
  EXPECT_EQ(bad.second == good.second, fault == "time");
}

bool is_deep(const json& product, size_t /*number*/) { return product["depth"] > 16; }
bool is_maximum(const json& operation, size_t /*number*/) { return operation["op"] == 15; }

INSTANTIATE_TEST_SUITE_P(
    Rtl, PlantedBugsLong,
    testing::Values(Bug{"sync", "data",
                        [](const json& sync, size_t number) {
                          return number >= 3 && std::count(sync["data"].begin() + 1, sync["data"].end(), 5) == 1;
                        }},
                    Bug{"sync", "time", [](const json&, size_t number) { return number == 4; }},
                    Bug{"exchange", "data",
                        [](const json& move, size_t) { return move["data"][0] > 0xff && move["descriptor"][1] > 32; }},
                    Bug{"exchange", "time", [](const json& move, size_t) { return move["time"] < 6; }},
                    Bug{"amp", "data", is_deep}, Bug{"amp", "time", is_deep}, Bug{"vector", "data", is_maximum},
                    Bug{"vector", "time", is_maximum}),
    testing::PrintToStringParamName());

TEST(Blocks, WarnOfADesignOrWavesThatNoModeUses) {
  const Finished finished = ipusim(with(digits(), {"rtl.plugins.exchange=mine.so", "rtl.waves=unwritten"}));
  EXPECT_EQ(finished.status, 0);
  EXPECT_THAT(finished.err, Says("mine.so is not used, because rtl.exchange is none", "nothing is written to",
                                 "unwritten, because no block is RTL"));
}

TEST(Blocks, RefuseWhatDoesNotFit) {
  const auto refusal = [](const Words& settings) { return failure(2, ipusim(with(digits(), settings))); };
  EXPECT_THAT(refusal({"rtl.amp=lockstp"}), Says("did you mean 'lockstep'"));
  EXPECT_THAT(refusal({"rtl.amp=replace", "rtl.tiles=17"}), Says("rtl.tiles", "16 tiles"));
  EXPECT_THAT(refusal({"rtl.amp=replace", "rtl.tiles=[1:0]"}), Says("rtl.tiles", "no tile 1:0"));
  EXPECT_THAT(refusal({"rtl.amp=replace", "matrix.columns=4"}), Says("rtl.amp", "matrix.columns"));
  EXPECT_THAT(refusal({"rtl.exchange=replace", "exchange.bytes_per_cycle=32"}), Says("exchange.bytes_per_cycle"));
  EXPECT_THAT(refusal({"rtl.sync=replace", "rtl.plugins.sync=absent.so"}), Says("absent.so"));
  EXPECT_THAT(refusal({"rtl.sync=replace", "rtl.plugins.sync=" + plugin("exchange_time")}),
              Says("ipu_exchange_port has no input 'cfg_last_tile'"));
  EXPECT_THAT(refusal({"rtl.sync=replace", "rtl.record=/dev/null/folder"}), Says("/dev/null/folder"));
  EXPECT_THAT(refusal({"rtl.window=[9, 3]"}), Says("3 is out of range"));
}

TEST(Waves, HoldTheWindowAndNoMore) {
  json_of(with(digits(), {"rtl.sync=lockstep", "rtl.record=" + scratch("record")}));
  const std::vector<json> syncs = transactions_in(scratch("record/sync-0.jsonl"));
  const int64_t cycle = syncs.at(4)["cycle"];
  json_of(with(digits(),
               {"rtl.sync=lockstep", "rtl.waves=" + scratch("waves"), fmt::format("rtl.window=[{0}, {0}]", cycle)}));
  const Finished converted = Process({"fst2vcd", scratch("waves/sync-0.fst")}).wait();
  ASSERT_EQ(converted.status, 0) << converted.err;
  EXPECT_THAT(converted.out, Says("release_valid", "taking_part"));
  const int64_t first = std::stoll(converted.out.substr(converted.out.find("\n#") + 2));
  const int64_t last = std::stoll(converted.out.substr(converted.out.rfind("\n#") + 2));
  EXPECT_EQ(first, 10 * cycle);
  EXPECT_THAT((last - first) / 10, testing::AllOf(testing::Gt(76), testing::Lt(150)));
}

}  // namespace

}  // namespace ipusim::test
