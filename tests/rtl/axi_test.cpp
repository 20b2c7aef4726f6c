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
      {"lw a0, 0x20(a2)", "payload_holds: S00_RDATA changed"},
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
  EXPECT_THAT(failure(2, run("plugin=" + plugin("sync_time"))), Says("no AXI4 or AXI4-Lite port"));
}

TEST(Peripheral, MayBreakARuleThatIsWaivedOrOnlyWarns) {
  const std::string code = program("lw t0, 0x30(a2)\nlw t0, 0x30(a2)");
  const auto run = [&](const std::string& setting) {
    return ipusim(with({"exec", code}, attached_as("peripheral", {"rtl.peripheral." + setting})));
  };
  EXPECT_THAT(failure(3, run("waive=[valid_holds]")), Says("response_is_okay", "rtl.peripheral.warn or .waive"));
  const Finished warned = run("warn=response_is_okay"), waived = run("waive=[valid_holds, response_is_okay]");
  EXPECT_EQ(warned.status, 0);
  EXPECT_THAT(warned.err,
              testing::StartsWith("warning: rtl.peripheral breaks the AXI rule response_is_okay: it answers SLVERR\n"));
  EXPECT_EQ(warned.err.find("warning", 1), std::string::npos);
  EXPECT_EQ(waived.status, 0);
  EXPECT_THAT(waived.err, testing::Not(Says("warning")));
  EXPECT_THAT(failure(2, run("waive=response_is_ok")), Says("did you mean 'response_is_okay'"));
}

Words copier(const Words& command, Words more = {}) {
  more.insert(more.begin(), {"rtl.peripheral.plugin=" + plugin("copier"), "rtl.peripheral.clocks={timer_clk: 1/4}",
                             "rtl.peripheral.resets={timer_rst: high}", "rtl.peripheral.tie={burst_length: 7}"});
  return with(command, more);
}

/// The copier moves 64 bytes, of which the last word is 77, to `destination`. Then comes `code`.
std::string copying(const std::string& code, const std::string& destination = "0x12000") {
  return program("li t0, 0x11800\nli t1, 77\nsw t1, 60(t0)\nsw t0, (a1)\nli s0, " + destination +
                 "\nsw s0, 4(a1)\nli t0, 2\nsw t0, 8(a1)\n" + code);
}

TEST(Peripheral, MastersTileMemoryAndInterrupts) {
  const std::string handler =
      "la t0, 2f\ncsrw mtvec, t0\nli t0, 0x800\ncsrw mie, t0\ncsrsi mstatus, 8\n"
      "1: beqz a0, 1b\nj 3f\n2: sw zero, 12(a1)\nlw a0, 60(s0)\nmret\n3:";
  for (const std::string& code : Words{"wfi\nlw a0, 60(s0)", "1: csrr t0, mip\nbeqz t0, 1b\nlw a0, 60(s0)", handler})
    EXPECT_EQ(json_of(copier({"exec", copying(code)}), 1)["exit_codes"][0], 77) << code;
  const std::string spin = "li t0, 2000\n1: addi t0, t0, -1\nbnez t0, 1b\nlw a0, 60(s0)";
  const Words one_burst = {"rtl.peripheral.run_on=0", "rtl.peripheral.tie={burst_length: 15}"};
  EXPECT_EQ(json_of(copier({"exec", copying(spin)}, one_burst), 1)["exit_codes"][0], 77);
  // The copy takes time.
  EXPECT_EQ(json_of(copier({"exec", copying("lw a0, 60(s0)")}))["exit_codes"][0], 0);
  EXPECT_THAT(ipusim(copier({"exec", copying("wfi", "0x400")})).err, Says("outside tile memory", "DECERR"));
  EXPECT_THAT(failure(3, ipusim(copier({"exec", copying("wfi", "0x12ff0")}))), Says("burst_within_4k"));
  EXPECT_THAT(failure(3, ipusim(copier({"exec", program("wfi")}, {"rtl.timeout=500"}))),
              Says("the interrupt did not come in 500 clocks"));
  EXPECT_THAT(failure(1, ipusim(with({"exec", program("wfi")}, {}))), Says("illegal"));
}

TEST(Peripheral, HasClocksAtTheirRatiosAndIsToldOfUndrivenInputs) {
  const auto edges = [](const std::string& clocks, int loops) {
    const std::string code = program(
        fmt::format("lw t0, (a1)\nli t1, {}\n1: addi t1, t1, -1\nbnez t1, 1b\nlw a0, (a1)\nsub a0, a0, t0", loops));
    return json_of(copier({"exec", code}, {"rtl.peripheral.clocks=" + clocks}), 1)["exit_codes"][0].get<int>();
  };
  // The loops differ by 60 cycles.
  for (const auto& [clocks, more] :
       {std::pair("{timer_clk: 1/4}", 15), {"{timer_clk: 3/2}", 90}, {"{aclk: 1/3, timer_clk: 2/5}", 24}})
    EXPECT_EQ(edges(clocks, 50) - edges(clocks, 20), more) << clocks;

  const Words idle = {"exec", program("")};
  EXPECT_THAT(ipusim(with(idle, {"rtl.peripheral.plugin=" + plugin("copier")})).err,
              Says("nothing drives", "timer_clk", "timer_rst", "burst_length"));
  EXPECT_THAT(ipusim(copier(idle)).err, testing::Not(Says("warning")));
  EXPECT_THAT(failure(2, ipusim(copier(idle, {"rtl.peripheral.tie={burst_length: 16}"}))), Says("has 4 bits"));
  EXPECT_THAT(failure(2, ipusim(copier(idle, {"rtl.peripheral.tie={aclk: 1}"}))), Says("aclk", "cannot be tied"));
  EXPECT_THAT(failure(2, ipusim(copier(idle, {"rtl.peripheral.clocks={timer_clk: 0.25}"}))), Says("no ratio"));
}

TEST(Peripheral, IsRecordedAndReplayedAlone) {
  json_of(copier({"exec", copying("wfi\nsw zero, 12(a1)\nlw t0, (a1)")}, {"rtl.record=" + scratch("record")}));
  const Words replay = {"replay", scratch("record/peripheral-0-0.jsonl")};
  // The clocks after the fifth access are recorded too.
  EXPECT_EQ(json_of(copier(replay))["transactions"], 6);
  EXPECT_THAT(failure(1, ipusim(copier(replay, {"rtl.peripheral.tie={burst_length: 3}"}))),
              Says("mismatch", "manager port"));
  EXPECT_THAT(failure(1, ipusim(copier(replay, {"rtl.peripheral.clocks={timer_clk: 1/2}"}))), Says("mismatch", "byte"));
}

TEST(StreamingMemory, OnAxi4TakesFewerClocksWithBurstsAndSeveralInFlight) {
  const auto clocks = [](const std::string& stall, const std::string& setting) {
    return json_of(with(
        {"replay", "--random", "streaming_memory", "--count", "40", "--stall", stall},
        {"rtl.streaming_memory.plugin=" + plugin("burst_memory"), "rtl.streaming_memory." + setting}))["clock_cycles"];
  };
  const json best = clocks("0", "in_flight=8");
  EXPECT_GT(clocks("0", "in_flight=1"), best);
  EXPECT_GT(clocks("0", "burst=1"), best);
  EXPECT_GT(clocks("40", "in_flight=8"), best);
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
