// Going back in a tile's history, and the other ways in which GDB resumes a tile.

#include "compiler/tile_api/program.hpp"
#include "runtime/engine.hpp"
#include "spec/machine/reader.hpp"
#include "tests/tools/gdb.hpp"

namespace ipusim::test {
namespace {

constexpr std::string_view scribbling = R"(using namespace ipusim;
struct Count {
  tile::Span<int32_t> values;
  void compute(tile::Worker worker) const {
    const int32_t count = ++values[worker.index];
    if (count == 40 && worker.index == 4)
      values[6] = -1;
  }
};
IPUSIM_VERTEX(Count)
struct Inspect {
  tile::Span<int32_t> values;
  void compute(tile::Worker worker) const {
    const int32_t* guard = &values[6];
    if (worker.index == 0) values[7] = *guard;
  }
};
IPUSIM_VERTEX(Inspect)
)";

/// GDB 13 uses the first phrase, and GDB 16 the second.
auto SaysThatHistoryEnds() {
  return testing::AnyOf(Says("No more reverse-execution history"), Says("Reached end of recorded history"));
}

TEST(ReverseGdb, GoesFromACorruptedWordToItsStoreOnTheLastTile) {
  const Served served("ipu", {"--config", "mk2"});
  const tiles::Location last{{}, TileId{1471}};
  tiles::Program program(load_machine("mk2"));
  program.use_codelets({tiles::CodeletSource::read(scratch_file("count.cpp", scribbling))},
                       {.cache = scratch("cache"), .optimize = false});
  const auto zeros = HostTensor::from_integers({DataType::int32, {8}}, std::vector<int64_t>(8));
  const tiles::Slice values = program.variable("values", zeros, {{last, 8}});
  program.program("main", [&] {
    program.repeat(100, [&] { program.compute({{"Count", last, {values}}}); });
    program.compute({{"Inspect", last, {values}}});
  });
  const auto executable = std::make_shared<Executable>(program.compile());
  save_executable(*executable, scratch("count.ipux"));
  ASSERT_EQ(ipusim({"debug", scratch("count.ipux"), "--symbols", scratch("tile.elf")}).status, 0);
  const auto job = [&] {
    Engine engine(executable, Device::connect(served.socket));
    const RunCounters counters = engine.run();
    return std::pair(engine.read_tensor("values").reals(), counters);
  };
  const auto plain = job();

  Process session(gdb(scratch("tile.elf"), fmt::format("--device {} --tile 0:1471", served.socket),
                      {"break count.cpp:15", "continue", "print *guard", "watch -l *guard", "delete 1",
                       "reverse-continue", "print count", "print worker.index", "reverse-next", "reverse-next",
                       "delete", "continue", "print *guard", "continue"}));
  wait_until([&] { return session.out().find("Breakpoint 1 at") != std::string::npos; });
  EXPECT_EQ(job(), plain);
  const Finished finished = session.wait();
  EXPECT_THAT(finished.out + finished.err,
              Says("$1 = -1", "Old value = -1\nNew value = 0", "7\t      values[6] = -1;", "$2 = 40", "$3 = 4",
                   "6\t    if (count == 40", "$4 = -1", "exited normally"));
  EXPECT_THAT(finished.out + finished.err, SaysThatHistoryEnds());
}

TEST(ReverseGdb, StepsBackToTheEntryAndRefusesToChangeThePast) {
  const std::string program = assemble("li a0, 1\nli a0, 2\nli a0, 3\nli a7, 93\necall");
  EXPECT_THAT(debug_bare(program, {"stepi 3", "reverse-stepi", "print $a0", "set $a0 = 9", "reverse-continue",
                                   "print $pc == _start", "continue", "print $a0", "continue"}),
              testing::AllOf(Says("$1 = 2", "Could not write register", "$2 = 1", "$3 = 3", "exited with code 03"),
                             SaysThatHistoryEnds()));
}

TEST(ReverseGdb, RunsToACycleInBothDirections) {
  const std::string program = assemble("li a0, 0\n1: csrr a0, cycle\nj 1b");
  EXPECT_THAT(debug_bare(program, {"monitor stop-at 3000000", "continue", "print $cycle - 3000000 < 8u",
                                   "monitor stop-at 1000", "reverse-continue", "print 1000 - $cycle < 8u",
                                   "print 1000 - $a0 < 16u", "print $workers", "kill"}),
              Says("$1 = 1", "$2 = 1", "$3 = 1", "$4 = 6"));
}

TEST(ReverseGdb, StepsBackOneInstructionFromAFindingOrAFloatTrap) {
  const std::string unwritten = assemble("li a0, 1\nli a0, 2\nli a0, 3\nlw a1, -64(sp)\nli a7, 93\necall");
  Words checked = gdb(unwritten, unwritten + " --config small", {"continue", "reverse-stepi", "print $a0"});
  checked.insert(checked.begin(), {"env", "IPUSIM_CHECK=1"});
  EXPECT_THAT(Process(checked).wait().out, Says("SIGSEGV", "$1 = 2"));

  const std::string dividing = assemble(R"(li t0, 8
    csrw 0x806, t0
    fcvt.s.w f1, t0
    fdiv.s f3, f1, f2
    li t0, 600000
    1: addi t0, t0, -1
    bnez t0, 1b
    li a7, 93
    ecall)");
  EXPECT_THAT(debug_bare(dividing, {"continue", "set $end = $instret", "reverse-stepi", "print $end - $instret"}),
              Says("SIGFPE", "$1 = 1\n"));
}

TEST(ReverseGdb, ForgetsThePastWhenAnotherJobTakesTheDevice) {
  const Served served("ipu");
  const std::string program = assemble("li a0, 1\nli a0, 2\nspin: j spin");
  const Words job = {ipusim_program(), "exec", program, "--device", served.socket, "--max-cycles", "1000"};
  Process session(gdb(program, "--device " + served.socket,
                      {"break *spin", "continue", "delete", "reverse-stepi", "echo in the past\\n",
                       "shell until [ -e " + scratch("go") + " ]; do sleep 0.01; done", "reverse-stepi", "detach"}));
  wait_until([&] { return session.out().find("Breakpoint 1 at") != std::string::npos; });
  {
    const Process first(job);
    wait_until([&] { return session.out().find("in the past") != std::string::npos; });
  }
  wait_until([&] { return served.info()["owner"].is_null(); });
  Process second(job);
  wait_until([&] { return !served.info()["owner"].is_null(); });
  scratch_file("go", "");
  session.wait();
  EXPECT_EQ(second.wait().status, 1);
  EXPECT_EQ(ipusim({"reset", "--device", served.socket}).status, 0);
}

TEST(ResumingGdb, MissesNoStopAmongAdjacentAccesses) {
  const std::string program =
      assemble("la a1, word\nstore: sw a1, 0(a1)\nlw a2, 0(a1)\nlw a3, 0(a1)\nli a7, 93\necall\n.data\nword: .word 7");
  EXPECT_THAT(debug_bare(program, {"watch *(int*)&word", "break *store", "continue", "continue", "delete",
                                   "rwatch *(int*)&word", "continue", "print $a3", "continue", "print $a3 == $a2"}),
              Says("Breakpoint 2,", "Old value = 7", "$1 = 0", "$2 = 1"));
}

const std::string two_workers = R"(la a2, worker
  li a3, 2
  launch: .insn r4 0x0b, 0, 0, x0, a2, x0, a3
  .insn r4 0x0b, 1, 0, x0, x0, x0, x0
  li a0, 5
  li a7, 93
  ecall
  worker: addi t0, a1, 1
  done: .insn r4 0x0b, 2, 0, x0, x0, x0, x0)";

TEST(ResumingGdb, GoesOnFromABreakpointOnAWorkersExit) {
  EXPECT_THAT(debug_bare(assemble(two_workers), {"break *done", "continue", "continue", "continue"}),
              Says("Thread 2 hit Breakpoint 1", "Thread 3 hit Breakpoint 1", "exited with code 05"));
}

TEST(ReverseGdb, StepsFromAWorkersFirstInstructionToItsStart) {
  EXPECT_THAT(debug_bare(assemble(two_workers),
                         {"break *worker", "continue", "continue", "delete", "reverse-stepi", "info symbol $pc"}),
              Says("launch in section"));
}

TEST(ResumingGdb, WithSchedulerLockingRunsNoOtherContext) {
  const std::string text = debug_bare(
      assemble(two_workers), {"break *worker", "continue", "set scheduler-locking on", "continue", "print $_thread",
                              "echo unlocked\\n", "set scheduler-locking off", "continue", "continue"});
  EXPECT_THAT(text, testing::ContainsRegex("\\$1 = 2\nunlocked\n.*Thread 3 hit Breakpoint 1.*exited with code 05"));
}

TEST(ResumingGdb, NamesTheTilesOwnInstructions) {
  const std::string script = source_folder() / "tools/gdb/ipusim_gdb.py";
  EXPECT_THAT(debug_bare(assemble(two_workers), {"monitor disassemble", "source " + script, "x/2i launch", "kill"}),
              Says("start x12, x0, x13", "start\ta2,zero,a3", ":\tjoin"));
}

TEST(ResumingGdb, StopsTheBoardControllerInACommand) {
  const Served served("ipu");
  ASSERT_EQ(ipusim({"debug", "--board", "--symbols", scratch("board.elf")}).status, 0);
  Process session(gdb(scratch("board.elf"), "--board --device " + served.socket,
                      {"echo attached\\n", "stepi", "stepi", "info symbol $pc", "print $instret > 0", "detach"}));
  wait_until([&] { return session.out().find("attached") != std::string::npos; });
  EXPECT_EQ(ipusim({"reset", "--device", served.socket}).status, 0);
  EXPECT_THAT(session.wait().out, Says("in section .text", "$1 = true"));
}

}  // namespace
}  // namespace ipusim::test
