#include <csignal>

#include "compiler/ops/collectives.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/remote.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"
#include "tests/support/process.hpp"

namespace ipusim::test {
namespace {

using testing::ElementsAre;

/// Programs that change the variable "x".
std::shared_ptr<const Executable> arithmetic(const Machine& machine, uint32_t replicas = 1) {
  Graph graph(replicas);
  const Variable x = graph.variable("x", floats({2}, {1, 2}));
  const RemoteBuffer buffer = graph.remote_buffer("saved");
  graph.program("add", [&] { graph.assign(x, graph.read(x) + graph.constant(floats({2}, {10, 20}), "step")); });
  graph.program("double", [&] { graph.assign(x, graph.read(x) * 2); });
  graph.program("sum", [&] { graph.assign(x, replicated_all_reduce(graph.read(x))); });
  graph.program("save", [&] { remote_store(graph.read(x), {}, buffer); });
  graph.program("spin", [&] { graph.scope({{}, Begin::Kind::loop}, {}, [] {}); });
  return std::make_shared<Executable>(compile(graph, machine));
}

const Machine& small() {
  static const Machine machine = machine_named("small", {"chips=2"});
  return machine;
}

TEST(Engine, ProgramsShareVariablesThatTheHostReadsAndWrites) {
  Engine engine(arithmetic(small(), 2), device_for(small()));
  engine.write_tensor("x", floats({2}, {3, 4}), 1);
  engine.run("add");
  engine.write_tensor("step", floats({2}, {100, 100}));
  engine.run();
  EXPECT_THAT(engine.read_tensor("x", 0).reals(), ElementsAre(111, 122));
  EXPECT_THAT(engine.read_tensor("x", 1).reals(), ElementsAre(113, 124));
  EXPECT_THAT(error_of([&] { engine.run("duble"); }), Says("did you mean 'double'"));
  EXPECT_THAT(error_of([&] { engine.write_tensor("x", floats({1}, {0})); }), Says("'x'", "shape 1"));
  EXPECT_THAT(error_of([&] { engine.read_tensor("x", 2); }), Says("no replica 2"));
}

TEST(Engine, AWeightThatWasAlsoFoldedCannotBeReplaced) {
  const HostTensors inputs = {floats({2}, {1, 2})};
  const auto executable = compile_formula(small(), inputs, [](const Tensors& x) {
    const Tensor w = x[0].graph().constant(floats({2}, {3, 4}), "w");
    return Tensors{(x[0] + w) * -w};
  });
  ModelSession session(executable, device_for(small()));
  EXPECT_THAT(error_of([&] { session.engine().write_tensor("w", inputs[0]); }), Says("'w'", "make it a variable"));
  EXPECT_THAT(session.run(numbered(inputs)).outputs[0].reals(), ElementsAre(-12, -24));
  EXPECT_THAT(error_of([&] { session.engine().run(); }), Says("not connected"));
}

TEST(Engine, AsynchronousRunsKeepTheirOrder) {
  Engine engine(arithmetic(small()), device_for(small()));
  std::vector<std::future<RunCounters>> runs;
  for (const char* program : {"add", "double", "add", "double", "double"}) runs.push_back(engine.run_async(program));
  runs.back().get();
  EXPECT_THAT(engine.read_tensor("x").reals(), ElementsAre(128, 256));
}

TEST(Engine, AnEndlessRunCanBeCancelledOrLimited) {
  Engine engine(arithmetic(small()), device_for(small()));
  EXPECT_THROW(engine.run("spin", {.progress = [&](const RunCounters&) { engine.cancel(); }}), Cancelled);
  EXPECT_THAT(error_of<ApplicationError>([&] { engine.run("spin", {.limit = Cycles{5000}}); }), Says("5000 cycles"));
  engine.run("double");
  EXPECT_THAT(engine.read_tensor("x").reals(), ElementsAre(2, 4));
}

TEST(Engine, EnginesTakeTurnsAndKeepTheirState) {
  const auto executable = arithmetic(small());
  const auto work = [&](double start) {
    Engine engine(executable, device_for(small()));
    engine.write_tensor("x", floats({2}, {start, 0}));
    engine.run("save");
    for (int i = 0; i < 30; ++i) engine.run("add");
    EXPECT_THAT(engine.read_tensor("x").reals(), ElementsAre(start + 300, 600));
    EXPECT_THAT(engine.read_remote("saved", 0).reals(), ElementsAre(start, 0));
  };
  Engine idle(executable, device_for(small()));
  idle.run("double");
  {
    const std::jthread other(work, 5);
    work(7);
  }
  idle.run("double");
  EXPECT_THAT(idle.read_tensor("x").reals(), ElementsAre(4, 8));
}

TEST(Engine, ALostDeviceIsUnrecoverable) {
  Engine engine(arithmetic(small()), Device::open(small()));
  engine.run("add");
  ::kill(engine.device().process_id(), SIGKILL);
  EXPECT_THAT(error_of<UnrecoverableError>([&] { engine.run("add"); }), Says("killed by signal 9"));
}

TEST(Devices, AHundredLeaveNothingBehind) {
  const auto executable = arithmetic(small(), 2);
  const Machine other = machine_named("mk1", {"chip.tiles=3"});
  const auto other_executable = arithmetic(other);
  const auto use = [&](int times) {
    for (int i = 0; i < times; ++i) {
      Engine one(executable, Device::open(small()));
      Engine two(other_executable, Device::open(other));
      auto sum = one.run_async("sum");
      two.run("add");
      sum.get();
      ASSERT_THAT(one.read_tensor("x").reals(), ElementsAre(2, 4));
      ASSERT_THAT(two.read_tensor("x").reals(), ElementsAre(11, 22));
    }
  };
  const auto entries = [](const char* folder) {
    return std::distance(std::filesystem::directory_iterator(folder), {});
  };
  use(3);
  const auto descriptors = entries("/proc/self/fd");
  const int64_t memory = resident_bytes(::getpid());
  use(50);
  EXPECT_EQ(entries("/proc/self/fd"), descriptors);
  EXPECT_THAT(content_of("/proc/self/maps"), testing::Not(Says("ipusim-dma")));
  EXPECT_THAT(children_of(::getpid()), testing::IsEmpty());
  if (!sanitized) {
    EXPECT_LT(resident_bytes(::getpid()) - memory, 512 << 10);
  }
}

class Executables : public testing::Test {
 protected:
  void SetUp() override { save_executable(*arithmetic(small(), 2), scratch("whole.ipux")); }
  static std::string refusal(const std::string& content) {
    return error_of([&] { load_executable(scratch_file("bad.ipux", content)); });
  }
  static std::string whole() { return content_of(scratch("whole.ipux")); }
};

TEST_F(Executables, RunTheSameAfterLoadingAndAtOtherTimings) {
  const auto loaded = std::make_shared<Executable>(load_executable(scratch("whole.ipux")));
  save_executable(*loaded, scratch("again.ipux"));
  EXPECT_TRUE(content_of(scratch("again.ipux")) == whole());
  Engine engine(loaded,
                device_for(machine_named("small", {"chips=4", "link.board_latency=9 us", "matrix.macs_f32=1"})));
  engine.run("sum");
  engine.run("save");
  EXPECT_THAT(engine.read_remote("saved", 0, 1).reals(), ElementsAre(2, 4));
}

TEST_F(Executables, DamageIsRefusedByName) {
  const std::string good = whole();
  for (size_t length = 1; length < good.size(); length += 1 + length / 9)
    EXPECT_THAT(refusal(good.substr(0, length)), Says("truncated"));
  for (size_t position = 12; position < good.size(); position += 1 + position / 40) {
    std::string altered = good;
    altered[position] ^= 4;
    EXPECT_THAT(refusal(altered), Says("altered")) << position;
  }
  EXPECT_THAT(refusal(good + "x"), Says("altered"));
  EXPECT_THAT(refusal(std::string(good).replace(8, 1, "\x63")), Says("version 99", "newer"));
  EXPECT_THAT(refusal("hello, world"), Says("not an ipusim executable"));
}

TEST_F(Executables, AnotherMachineIsRefusedByWhatDiffers) {
  const auto loaded = std::make_shared<Executable>(load_executable(scratch("whole.ipux")));
  const auto refusal_on = [&](const std::vector<std::string>& settings) {
    return error_of([&] { const Engine engine(loaded, device_for(machine_named("small", settings))); });
  };
  EXPECT_THAT(refusal_on({"chips=2", "tile.memory=256 KiB"}),
              Says("another machine", "tile.memory is 624 KiB", "256 KiB"));
  EXPECT_THAT(refusal_on({"chips=2", "topology=torus"}), Says("topology is ladder", "torus"));
  EXPECT_THAT(refusal_on({}), Says("needs 2 chips"));
}

}  // namespace
}  // namespace ipusim::test
