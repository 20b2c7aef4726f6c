// `--check`, on tile code with planted bugs.

#include "compiler/tile_api/program.hpp"
#include "runtime/engine.hpp"
#include "spec/machine/reader.hpp"
#include "tests/tools/command.hpp"

namespace ipusim::test {
namespace {

/// Runs a vertex with this body, which is line 6 of its file, on tile 3. Gives the finding, if there is one.
std::string finding_of(const std::string& body, bool checks = true) {
  const std::string source = fmt::format(R"(using namespace ipusim;
[[gnu::noinline]] static int32_t sink(int32_t n) {{ volatile int32_t pad[40] = {{n}}; return n > 0 ? sink(n - 1) + pad[0] : 0; }}
struct Planted {{
  tile::Span<int32_t> values, fresh;
  void compute(tile::Worker worker) const {{
    {}
  }}
}};
IPUSIM_VERTEX(Planted))",
                                         body);
  const Machine machine = load_machine("small");
  const tiles::Location place{{}, TileId{3}};
  tiles::Program program(machine);
  program.use_codelets({tiles::CodeletSource::read(scratch_file("planted.cpp", source))}, {.cache = scratch("cache")});
  const auto zeros = HostTensor::from_integers({DataType::int32, {6}}, std::vector<int64_t>(6));
  const tiles::Slice values = program.variable("values", zeros, {{place, 6}});
  const tiles::Slice fresh = program.temporary(DataType::int32, {{place, 6}});
  program.program("main", [&] { program.compute({{"Planted", place, {values, fresh}}}); });
  const auto device = Device::open(machine);
  device->set_checking(checks);
  try {
    Engine(std::make_shared<Executable>(program.compile()), device).run();
  } catch (const ApplicationError& error) {
    return error.what();
  }
  return "";
}

TEST(Check, FindsSixWorkersOnOneCounter) {
  EXPECT_EQ(finding_of("++values[0];", false), "");
  EXPECT_THAT(finding_of("++values[0];"),
              Says("tile 0:3", "worker 1", "a race: it reads", "which worker 0 writes at", "planted.cpp:6"));
}

TEST(Check, FindsAWriteToWhatAnotherWorkerHasRead) {
  EXPECT_THAT(finding_of("if (worker.index < 5) values[worker.index] = values[worker.index + 1];"),
              Says("worker 1", "a race: it writes", "which worker 0 reads at", "planted.cpp:6"));
}

TEST(Check, FindsAReadOfWhatWasNeverWritten) {
  EXPECT_THAT(finding_of("values[worker.index] = fresh[worker.index];"),
              Says("tile 0:3", "worker 0", "which was never written", "planted.cpp:6"));
}

TEST(Check, FindsAStackOverflow) {
  EXPECT_THAT(finding_of("if (worker.index == 2) values[2] = sink(30);"),
              Says("worker 2", "a stack overflow", "into the stack of worker", "planted.cpp:2"));
}

TEST(Check, FindsAnAccessOutsideTheFields) {
  EXPECT_THAT(finding_of("if (worker.index == 5) values[1000] = 1;"),
              Says("worker 5", "outside the codelet's fields", "of field", "planted.cpp:6"));
}

TEST(Check, PassesSoundCode) {
  EXPECT_EQ(finding_of("fresh[worker.index] = sink(3); values[worker.index] += fresh[worker.index];"), "");
}

TEST(Check, FindsARaceOfTheSupervisorWithAWorkerThatItHasNotJoined) {
  const auto program = [](const std::string& join) {
    return assemble(R"(la a2, worker
      li a3, 1
      .insn r4 0x0b, 0, 0, x0, a2, x0, a3
      )" + join + R"(
      li t0, 0x20000
      lw a0, 0(t0)
      li a7, 93
      ecall
      worker: li t0, 0x20000
      sw zero, 0(t0)
      .insn r4 0x0b, 2, 0, x0, x0, x0, x0)");
  };
  EXPECT_THAT(failure(1, ipusim({"exec", program(""), "--config", "small", "--check"})),
              Says("a race: it reads 0x20000, which worker 0 writes"));
  EXPECT_EQ(ipusim({"exec", program(".insn r4 0x0b, 1, 0, x0, x0, x0, x0"), "--config", "small", "--check"}).status, 0);
}

TEST(Check, TellsAStackOfTheProgramsOwnFromOneThatRunsIntoItsData) {
  const auto check = [](const std::string& start) {
    const std::string rest =
        "\naddi sp, sp, -16\nsw zero, 0(sp)\nli a7, 93\necall\n.bss\n.balign 4096\n.zero 0x900\ntop:";
    return ipusim({"exec", assemble(start + rest), "--config", "small", "--check"});
  };
  EXPECT_EQ(check("lui sp, %hi(top)\naddi sp, sp, %lo(top)").status, 0);
  EXPECT_EQ(check("la sp, top").status, 0);
  EXPECT_THAT(failure(1, check("1: addi sp, sp, -1024\nj 1b")), Says("a stack overflow", "into the program's data"));
}

TEST(Check, ChangesNoCycleOfAModel) {
  Words run = {"run",      source_folder() / "examples/digits/digits.onnx",
               "--config", "small",
               "--input",  "images=" + (source_folder() / "examples/digits/images.npy").string()};
  const auto plain = json_of(run);
  run.emplace_back("--check");
  EXPECT_EQ(json_of(run)["cycles"], plain["cycles"]);
}

}  // namespace
}  // namespace ipusim::test
