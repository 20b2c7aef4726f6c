#include <fmt/format.h>

#include "runtime/device/bare_program.hpp"
#include "spec/machine/reader.hpp"
#include "tests/rtl/runs.hpp"

namespace ipusim::test {
namespace {

using nlohmann::json;

Words attached_as(const std::string& role, Words more = {}) {
  for (const std::string& setting :
       Words{"plugin=" + plugin("moody_memory"), "clock=clock", "reset=reset", "reset_active=high"})
    more.insert(more.begin(), fmt::format("rtl.{}.{}", role, setting));
  return more;
}

/// In it, a1 points to the peripheral, and a2 to its addresses of misbehaviour. The exit status is a0.
std::string program(const std::string& code) {
  return assemble("li a0, 0\nli a1, 0x80000000\nli a2, 0x80100000\n" + code + "\nli a7, 93\necall");
}

TEST(Peripheral, KeepsWordsInBothHalvesOfItsBusAndTakesTime) {
  const std::string code =
      program("li t0, 5\nsw t0, 8(a1)\nli t0, 7\nsw t0, 12(a1)\nlw t0, 8(a1)\nlw t1, 12(a1)\nmul a0, t0, t1");
  const json result = json_of(with({"exec", code, "--tiles", "2"}, attached_as("peripheral", {"rtl.tiles=2"})), 1);
  EXPECT_EQ(result["exit_codes"], json({35, 35}));
  EXPECT_EQ(result["rtl"]["peripheral"]["transactions"], 8);
  // A write takes four clocks, and a read three.
  EXPECT_EQ(result["cycles"], result["instructions"].get<int>() / 2 + 2 * 4 + 2 * 3);
  EXPECT_THAT(failure(1, ipusim(with({"exec", code, "--tiles", "2"}, attached_as("peripheral")))),
              Says("tile 0:1", "0x80000008"));
}

TEST(Peripheral, HasAClockThatRunsOnAfterAnAccessAndThenStops) {
  const auto clocks = [](int loops, int run_on) {
    const std::string code = program(
        fmt::format("lw t0, (a2)\nli t1, {}\n1: addi t1, t1, -1\nbnez t1, 1b\nlw a0, (a2)\nsub a0, a0, t0", loops));
    return json_of(with({"exec", code}, attached_as("peripheral", {fmt::format("rtl.peripheral.run_on={}", run_on)})),
                   1)["exit_codes"][0]
        .get<int>();
  };
  EXPECT_EQ(clocks(30, 1000) - clocks(10, 1000), 40);
  EXPECT_EQ(clocks(1000, 50) - clocks(1000, 20), 30);
}

TEST(Peripheral, ThatMisbehavesGivesADeviceErrorAndWorksAfterTheRecovery) {
  const auto device = Device::open(load_machine("small", attached_as("peripheral", {"rtl.timeout=500"})));
  const auto run = [&](const std::string& code) {
    return run_bare_program(*device, ElfFile::read(program(code)), {1}).exit_codes[0];
  };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"lw a0, 0x08(a2)", "S00_ARREADY did not come in 500 clocks"},
      {"lw a0, 0x10(a2)", "S00_RVALID did not come in 500 clocks"},
      {"lw a0, 0x18(a2)", "S00_RVALID fell before S00_RREADY"},
      {"lw a0, 0x20(a2)", "the answer changed"},
      {"sw a0, 0x28(a2)", "S00_BVALID is high"},
      {"lw a0, 0x30(a2)", "SLVERR"},
      {"sw a0, 0x30(a2)", "DECERR"},
      {"lw a0, 0x38(a2)", "the address is forbidden"},
      {"lw a0, 0x40(a2)", "$stop"},
      {"lw a0, 0x48(a2)", "$finish"},
      {"lw a0, 0x48(a2)", "moody_memory.sv:"},
      {"li a1, 0x80200000\nlw a0, (a1)", "beyond the 21 bits"},
  };
  for (const auto& [code, complaint] : cases) {
    EXPECT_THAT(error_of<RecoverableError>([&, text = code] { run(text); }),
                Says("rtl.peripheral on tile 0:0", complaint));
    device->recover(RecoveryAction::ipu_reset);
    EXPECT_EQ(run("li t0, 9\nsw t0, (a1)\nlw a0, (a1)"), 9);
  }
}

TEST(Peripheral, PrintsBesideTheJsonAndFailsWithStatusThree) {
  const Finished printing = ipusim(with({"exec", program("lw t0, 0x50(a2)"), "--json"}, attached_as("peripheral")));
  EXPECT_TRUE(json::accept(printing.out));
  EXPECT_EQ(printing.err, "a word from the design\n");
  EXPECT_THAT(failure(3, ipusim(with({"exec", program("lw t0, 0x40(a2)")}, attached_as("peripheral")))), Says("$stop"));
}

TEST(Peripheral, IsFoundByItsPrefix) {
  const auto run = [](const std::string& setting) {
    return ipusim(with({"exec", program("lw a0, (a1)")}, attached_as("peripheral", {"rtl.peripheral." + setting})));
  };
  for (const std::string prefix : {"S00_", "s00"}) EXPECT_EQ(run("prefix=" + prefix).status, 0);
  EXPECT_THAT(failure(2, run("prefix=S01_")), Says("rtl.peripheral", "did you mean 'S00_AWVALID'"));
  EXPECT_THAT(failure(2, run("clock=aclk")), Says("no input 'aclk'"));
  EXPECT_THAT(failure(2, run("plugin=" + plugin("sync_time"))), Says("no AXI4-Lite port"));
}

TEST(StreamingMemory, OfRtlHoldsTheWeightsAndSetsTheirRate) {
  const auto run = [](const std::string& name, const Words& settings) {
    Words command = digits();
    command.insert(command.end(), {"--weights", "remote", "--outputs", scratch(name)});
    return json_of(with(command, settings));
  };
  const json modelled = run("model", {}), found = run("rtl", attached_as("streaming_memory"));
  EXPECT_EQ(content_of(scratch("rtl/output_0.npy")), content_of(scratch("model/output_0.npy")));
  EXPECT_GT(found["cycles"]["host"], modelled["cycles"]["host"]);
  EXPECT_EQ(found["cycles"]["compute"], modelled["cycles"]["compute"]);
  EXPECT_GT(found["rtl"]["streaming_memory"]["transactions"], 0);
}

}  // namespace

}  // namespace ipusim::test
