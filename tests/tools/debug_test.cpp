// `ipusim debug` under a real GDB, and the logs of instructions.

#include <algorithm>
#include <regex>

#include "compiler/tile_api/program.hpp"
#include "runtime/engine.hpp"
#include "spec/machine/reader.hpp"
#include "tests/tools/gdb.hpp"

namespace ipusim::test {
namespace {

using testing::ContainsRegex;

constexpr std::string_view squares = R"(using namespace ipusim;
struct Square {
  tile::Span<int32_t> values;
  int32_t offset;
  void compute(tile::Worker worker) const {
    const int32_t value = values[worker.index];
    int32_t square = value * value;
    square += offset;
    values[worker.index] = square;
  }
};
IPUSIM_VERTEX(Square)
)";

TEST(Gdb, StopsInAVertexOnTheLastTileAndGoesOnToTheRightResult) {
  const Served served("ipu", {"--config", "mk2"});
  const tiles::Location last{{}, TileId{1471}};
  tiles::Program program(load_machine("mk2"));
  program.use_codelets({tiles::CodeletSource::read(scratch_file("square.cpp", squares))},
                       {.cache = scratch("cache"), .optimize = false});
  const auto initial = HostTensor::from_integers({DataType::int32, {6}}, std::vector<int64_t>{3, 4, 5, 6, 7, 8});
  const tiles::Slice values = program.variable("values", initial, {{last, 6}});
  program.program("main", [&] { program.compute({{"Square", last, {values, 1000}}}); });
  const auto executable = std::make_shared<Executable>(program.compile());
  save_executable(*executable, scratch("square.ipux"));
  ASSERT_EQ(ipusim({"debug", scratch("square.ipux"), "--symbols", scratch("tile.elf")}).status, 0);
  const auto job = [&] {
    Engine engine(executable, Device::connect(served.socket));
    const RunCounters counters = engine.run();
    return std::pair(engine.read_tensor("values").reals(), counters);
  };
  const auto plain = job();
  EXPECT_EQ(plain.first, (std::vector<double>{1009, 1016, 1025, 1036, 1049, 1064}));

  Process session(gdb(scratch("tile.elf"), fmt::format("--device {} --tile 0:1471", served.socket),
                      {"break square.cpp:7 if worker.index == 2", "continue", "print value", "info threads", "next",
                       "print square", "watch square", "continue", "delete", "thread 1", "backtrace", "continue"}));
  wait_until([&] { return session.out().find("Breakpoint 1 at") != std::string::npos; });
  EXPECT_EQ(job(), plain);
  const Finished finished = session.wait();
  EXPECT_EQ(finished.status, 0) << finished.err;
  EXPECT_THAT(finished.out,
              Says("Thread 4 hit Breakpoint 1", "7\t    int32_t square = value * value;", "$1 = 5",
                   "8\t    square += offset;", "$2 = 25", "Old value = 25\nNew value = 1025", "(supervisor, waiting)",
                   "(worker 1, idle)", "(worker 2, running)", "(worker 3, waiting)", "run_program", "exited normally"));
}

TEST(Gdb, RunsABareProgramFromItsEntryAndChangesItsState) {
  const std::string program =
      assemble("li a0, 1\nfcvt.s.w fa0, a0\nsw a0, -4(sp)\nlw a1, -4(sp)\nadd a0, a0, a1\nli a7, 93\necall");
  const std::string text = debug_bare(
      program, {"print $pc == _start", "stepi 2", "print $fa0", "rwatch -l *(int*)($sp - 4)", "continue", "set $a1 = 6",
                "x/x 0", "set *(char*)0x20000 = 9", "print *(int*)0x20000", "delete", "continue"});
  EXPECT_THAT(text, Says("$1 = 1", "$2 = 1", "Value = 1", "Cannot access memory at address 0x0", "$3 = 9",
                         "exited with code 07"));
}

TEST(Gdb, WatchesWhatAUnitAndAnExchangeWrite) {
  const std::string program = compile_for_tile(R"cpp(
    int32_t sent = 5, received = 0, doubled = 0;
    int run() {
      uint32_t list[6];
      const auto word = [](const int32_t& value) { return isa::Pattern{tile::address_of(&value), 4}; };
      isa::encode({isa::DescriptorKind::receive, 0, 0, word(received)},
                  isa::encode({isa::DescriptorKind::send, 0, 0, word(sent)}, list));
      tile::exchange(list, 6);
      const auto operand = [](const int32_t& value) {
        return isa::VectorOperand{tile::address_of(&value), 4, 1, isa::ElementType::i32};
      };
      const isa::VectorOperation add{
          isa::VectorOp::iadd, {}, {}, 0, 1, 1, operand(doubled), {operand(received), operand(received)}};
      tile::run(add);
      return doubled;
    })cpp");
  EXPECT_THAT(debug_bare(program, {"watch received", "continue", "rwatch received", "continue", "delete", "continue"}),
              Says("Old value = 0\nNew value = 5", "Value = 5", "exited with code 012"));
}

TEST(Gdb, StopsAtAFaultAndShowsItAfterTheOwnerHasGone) {
  const std::string program = assemble("csrr a0, 0xcc0\nli a1, 3\nbne a0, a1, 1f\nculprit: lw a0, 8(zero)\n1: j 1b");
  EXPECT_THAT(debug(program, program + " --config small --tile 0:3", {"continue", "info symbol $pc"}),
              Says("SIGSEGV", "bad_load on tile 0:3", "culprit in section"));

  const Served served("ipu");
  EXPECT_EQ(ipusim({"exec", program, "--tiles", "4", "--device", served.socket}).status, 1);
  EXPECT_EQ(served.info()["chips"][0]["tiles"][3]["state"], "faulted");
  EXPECT_THAT(debug(program, fmt::format("--device {} --tile 0:3", served.socket), {"info symbol $pc", "info program"}),
              Says("culprit in section", "SIGSEGV"));
}

TEST(Gdb, FreesAStuckTileOfAPrivateDevice) {
  const std::string program = assemble("li a0, 1\nstuck: bnez a0, stuck\nli a7, 93\necall");
  Process job({ipusim_program(), "exec", program, "--config", "small", "--max-cycles", "0"});
  const std::string pid = std::to_string(job.pid());
  wait_until([&] { return ipusim({"info", "--pid", pid}).out.find("1 running") != std::string::npos; });
  EXPECT_THAT(failure(2, ipusim({"debug", "--pid", pid, "--tile", "0:16"})), Says("no tile 0:16"));
  EXPECT_THAT(debug(program, "--pid " + pid, {"set $a0 = 0", "detach"}), Says("stuck ()"));
  EXPECT_EQ(job.wait().status, 0);
}

TEST(Gdb, IsAwaitedAndServedOnAPortAndCanInterrupt) {
  const std::string program = assemble("spin: addi a0, a0, 1\nj spin");
  Process job({"env", "IPUSIM_WAIT_FOR_DEBUGGER=1", ipusim_program(), "exec", program, "--config", "small",
               "--max-cycles", "0"});
  wait_until([&] { return job.err().find("waiting for") != std::string::npos; });
  const std::string pid = std::to_string(job.pid());
  Process relay({ipusim_program(), "debug", "--pid", pid, "--port", "0"});
  std::smatch address;
  std::string said;
  wait_until([&] { return std::regex_search(said = relay.err(), address, std::regex("127.0.0.1:[0-9]+(?=')")); });
  Process session({"gdb-multiarch", "-batch", "-nx", program, "-ex", "target remote " + address.str(), "-ex",
                   "continue", "-ex", "print $a0 > 0", "-ex", "kill"});
  wait_until([&] { return ipusim({"info", "--pid", pid}).out.find("1 running") != std::string::npos; });
  ::kill(session.pid(), SIGINT);
  EXPECT_THAT(session.wait().out, Says("SIGINT", "$1 = 1"));
  EXPECT_EQ(job.wait().status, 1);
}

TEST(InstructionLog, ShowsEachInstructionAndChangesNoCycle) {
  const std::string program = assemble(R"(li a0, -7
    sh a0, -2(sp)
    fcvt.h.w fa0, a0
    fmadd.h fa1, fa0, fa0, fa0
    fmv.x.h a1, fa1
    la a2, worker
    li a3, 2
    .insn r4 0x0b, 0, 0, x0, a2, x0, a3
    .insn r4 0x0b, 3, 0, x0, x0, x0, x0
    csrr a0, 0xcc1
    li a7, 93
    ecall
    worker: div a0, a1, a1
    .insn r4 0x0b, 2, 0, x0, x0, x0, x0)");
  const Words run = {"exec", program, "--config", "small", "--tiles", "3"};
  Words logged = run;
  logged.insert(logged.end(), {"--set", "log.instructions=" + scratch("logs"), "--set", "log.tiles=[0:1, 0:2]"});
  const auto result = json_of(logged);
  EXPECT_EQ(result["cycles"], json_of(run)["cycles"]);
  const std::string log = content_of(scratch("logs/tile-0-2.log"));
  EXPECT_EQ(3 * std::ranges::count(log, '\n'), result["instructions"]);
  EXPECT_THAT(log, ContainsRegex("^ +0 s   [0-9a-f]{8} ff900513  addi x10, x0, -7 +x10=0xfffffff9\n +1 s .* sh x10, "
                                 "-2\\(x2\\) +write=0xabffe\\+2 stored=0xfff9\n"));
  EXPECT_THAT(log, Says("fcvt.h.w f10, x10", "fmadd.h f11, f10, f10, f10", "f11=0xffff5140", "fmv.x.h x11, f11",
                        "start x12, x0, x13", " w1 ", "sync.chip", "csrrs x10, 0xcc1, x0"));
  EXPECT_FALSE(std::filesystem::exists(scratch("logs/tile-0-0.log")));

  logged.insert(logged.end(), {"--set", "log.window=[1, 1]"});
  EXPECT_EQ(json_of(logged)["cycles"], result["cycles"]);
  EXPECT_THAT(content_of(scratch("logs/tile-0-2.log")), testing::MatchesRegex(" +1 s [^\n]* sh x10, [^\n]*\n"));
}

}  // namespace

}  // namespace ipusim::test
