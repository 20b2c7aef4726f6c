#include <fmt/format.h>

#include "tests/rtl/runs.hpp"

namespace ipusim::test {
namespace {

using nlohmann::json;

struct Design {
  std::string block, top;
  /// The modules that it shares with another design.
  Words shared = {};
};

std::ostream& operator<<(std::ostream& out, const Design& design) { return out << design.block; }

class Designs : public testing::TestWithParam<Design> {
 protected:
  static Words random(Words options) {
    options.insert(options.begin(), {"replay", "--random", GetParam().block});
    return options;
  }

  /// A tool's command, followed by the design's files.
  static Finished on_sources(Words command) {
    for (const auto& entry : std::filesystem::directory_iterator(source_folder() / "sim/rtl/designs")) {
      if (entry.path().filename().string().starts_with(GetParam().top)) command.push_back(entry.path());
    }
    for (const std::string& module : GetParam().shared)
      command.push_back(source_folder() / "sim/rtl/designs" / (module + ".sv"));
    return Process(command).wait();
  }
};
using DesignsLong = Designs;

TEST_P(Designs, AgreeWithTheModelOnRandomTransactions) {
  for (const std::string machine : {"mk1", "mk2"}) {
    const json free = json_of(random({"--config", machine, "--seed", "1", "--count", "300"}));
    const json stalled = json_of(random({"--config", machine, "--seed", "1", "--count", "300", "--stall", "40"}));
    EXPECT_EQ(free["transactions"].get<int>() + free["left_to_model"].get<int>(), 300);
    EXPECT_LE(free["left_to_model"], GetParam().block == "vector" ? 100 : 0);
    EXPECT_EQ(stalled["transactions"], free["transactions"]);
    EXPECT_GT(stalled["clock_cycles"], free["clock_cycles"]);
  }
}

TEST_P(DesignsLong, HaveNineLinesInTenReachedByRandomTransactions) {
  const json result = json_of(random({"--count", "3000", "--stall", "10", "--coverage", scratch("coverage.dat")}));
  EXPECT_GT(result["coverage"]["points"], 10);
  EXPECT_GT(result["coverage"]["reached"], 0.9 * result["coverage"]["points"].get<double>());
  EXPECT_LT(json_of(random({"--count", "1", "--coverage", scratch("brief.dat")}))["coverage"]["reached"],
            result["coverage"]["reached"]);
  EXPECT_EQ(
      Process({"verilator_coverage", "--write-info", scratch("coverage.info"), scratch("coverage.dat")}).wait().status,
      0);
  EXPECT_THAT(content_of(scratch("coverage.info")), Says(GetParam().top + ".sv"));
}

TEST_P(DesignsLong, PassTheirVectorsInAnotherSimulator) {
  const json result =
      json_of(random({"--config", "small", "--count", "12", "--stall", "20", "--vectors", scratch("vectors")}));
  const Finished built =
      on_sources({"iverilog", "-g2012", "-o", scratch("vectors/run"), scratch("vectors/testbench.sv")});
  ASSERT_EQ(built.status, 0) << built.err;
  const auto simulate = [] { return Process({"env", "-C", scratch("vectors"), "vvp", "run"}).wait(); };
  EXPECT_THAT(simulate().out, Says(fmt::format("{} clocks agree", result["clock_cycles"].get<int64_t>())));

  json_of(random({"--config", "small", "--count", "12", "--vectors", scratch("other")}));
  const std::string vectors = content_of(scratch("vectors/vectors.txt")),
                    other = content_of(scratch("other/vectors.txt"));
  // The last clock of one run does not follow from the start of another.
  scratch_file("vectors/vectors.txt", vectors + other.substr(other.rfind('\n', other.size() - 2) + 1));
  EXPECT_NE(simulate().status, 0);
}

TEST_P(DesignsLong, AreCleanAndSynthesise) {
  const Finished lint = on_sources({"verilator", "--lint-only", "-Wall"});
  EXPECT_EQ(lint.status, 0) << lint.err;
  // Without a cell library, the barrier's table becomes flip-flops, so a small one is quicker.
  const std::string script =
      fmt::format("{}synth -top {}; check -assert; select -assert-none t:$_DLATCH*",
                  GetParam().block == "sync" ? "chparam -set TILE_BITS 4 ipu_sync; " : "", GetParam().top);
  const Finished synthesis = on_sources({"yosys", "-q", "-p", script});
  EXPECT_EQ(synthesis.status, 0) << synthesis.err;
}

const auto designs =
    testing::Values(Design{"sync", "ipu_sync"}, Design{"exchange", "ipu_exchange_port"}, Design{"amp", "ipu_amp"},
                    Design{"vector", "ipu_vector", {"ipu_amp_adder", "ipu_amp_multiplier"}});
INSTANTIATE_TEST_SUITE_P(Rtl, Designs, designs, testing::PrintToStringParamName());
INSTANTIATE_TEST_SUITE_P(Rtl, DesignsLong, designs, testing::PrintToStringParamName());

TEST(Replay, RefusesADamagedRecordingAndNamesTheLine) {
  json_of(with(digits(),
               {"rtl.sync=lockstep", "rtl.exchange=lockstep", "rtl.amp=lockstep", "rtl.record=" + scratch("record")}));
  const auto refusal = [](const std::string& name, const json& changes) {
    const std::string path = scratch("record/" + name + ".jsonl"), text = content_of(path);
    json first = transactions_in(path).at(0);
    first.update(changes);
    return failure(2,
                   ipusim({"replay", scratch_file("bad.jsonl", text.substr(0, text.find('\n') + 1) + first.dump())}));
  };
  EXPECT_THAT(refusal("sync-0", {{"starts_tiles", 17}}), Says("bad.jsonl:2", "number of tiles"));
  EXPECT_THAT(refusal("sync-0", {{"arrivals", {{99, 0, 0, 0}}}}), Says("not active"));
  EXPECT_THAT(refusal("exchange-0-0", {{"descriptor", {0, 4, 0}}}), Says("leaves tile memory"));
  EXPECT_THAT(refusal("exchange-0-0", {{"descriptor", {0}}}), Says("number of words"));
  EXPECT_THAT(refusal("exchange-0-0", {{"message", {256}}}), Says("0 to 255"));
  EXPECT_THAT(refusal("amp-0-0", {{"rows", 1000}}), Says("sizes"));
  EXPECT_THAT(refusal("amp-0-0", {{"time", -1}}), Says("whole number"));
  for (const std::string& path : {scratch_file("empty", ""), scratch_file("deep", std::string(100'000, '[')),
                                  scratch("absent"), scratch("record"), std::string("/dev/zero")})
    EXPECT_THAT(failure(2, ipusim({"replay", path})), Says(path));
}

}  // namespace

}  // namespace ipusim::test
