// Engines, sessions and compiling, under threads and fork.

#include <sys/wait.h>
#include <unistd.h>

#include "compiler/ops/control_flow.hpp"
#include "runtime/c/ipusim.h"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

using testing::ElementsAre;

const Machine& small_machine() {
  static const Machine machine = machine_named("small", {"chips=1"});
  return machine;
}

std::shared_ptr<const Executable> times(double factor) {
  return compile_formula(small_machine(), {floats({2}, {0, 0})},
                         [=](const Tensors& x) { return Tensors{x[0] * factor}; });
}

std::vector<double> result_for(ModelSession& session, double x) {
  return session.run(numbered({floats({2}, {x, -x})})).outputs[0].reals();
}

void on_two_threads(const std::function<void(int)>& work) {
  const std::jthread other(work, 1);
  work(0);
}

/// Whether `action` returns true in a forked child, which has a minute.
bool holds_in_a_child(const std::function<bool()>& action) {
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(60);
    bool holds = false;
    try {
      holds = action();
    } catch (const std::exception& error) {
      std::fputs(error.what(), stderr);
    }
    ::_exit(holds ? 0 : 1);
  }
  int status = -1;
  return ::waitpid(child, &status, 0) == child && status == 0;
}

TEST(Threads, ShareASessionAndGetTheirOwnResults) {
  ModelSession session(times(2), device_for(small_machine()));
  const Cycles alone = session.run(numbered({floats({2}, {0, 0})})).counters.total();
  on_two_threads([&](int thread) {
    for (int call = 0; call < 500; ++call) {
      const double x = 1000 * thread + call;
      const ModelSession::Result result = session.run(numbered({floats({2}, {x, -x})}));
      ASSERT_THAT(result.outputs[0].reals(), ElementsAre(2 * x, -2 * x));
      ASSERT_EQ(result.counters.total(), alone);
    }
  });
}

TEST(Threads, ShareAnEngineOfTheCApi) {
  Graph graph;
  const Variable count = graph.variable("count", floats({}, {0}));
  graph.program("count", [&] { graph.assign(count, graph.read(count) + 1); });
  save_executable(compile(graph, small_machine()), scratch("count.ipux"));
  ipusim_executable* executable = nullptr;
  ipusim_device* device = nullptr;
  ipusim_engine* engine = nullptr;
  ASSERT_EQ(ipusim_executable_load(scratch("count.ipux").c_str(), &executable), IPUSIM_OK);
  ASSERT_EQ(ipusim_device_open_for(executable, 1, &device), IPUSIM_OK);
  ASSERT_EQ(ipusim_engine_create(executable, device, &engine), IPUSIM_OK);
  on_two_threads([&](int /*thread*/) {
    for (int call = 0; call < 500; ++call) ASSERT_EQ(ipusim_run(engine, nullptr, nullptr), IPUSIM_OK);
  });
  float total = 0;
  EXPECT_EQ(ipusim_read_tensor(engine, "count", 0, &total, sizeof(total)), IPUSIM_OK);
  EXPECT_EQ(total, 1000);
  ipusim_engine_free(engine);
  ipusim_device_free(device);
  ipusim_executable_free(executable);
}

TEST(Threads, CompileAtOnceAndLeaveTheirDevicesBehind) {
  std::array<std::unique_ptr<ModelSession>, 2> sessions;
  on_two_threads([&](int thread) {
    sessions.at(thread) = std::make_unique<ModelSession>(times(2 + thread), Device::open(small_machine(), 1));
  });
  EXPECT_THAT(result_for(*sessions[0], 1), ElementsAre(2, -2));
  EXPECT_THAT(result_for(*sessions[1], 1), ElementsAre(3, -3));
}

TEST(Threads, ARequestToStopCancelsOnlyItsOwnRun) {
  Graph graph;
  const Variable x = graph.variable("x", floats({}, {0}));
  graph.program("spin", [&] { graph.scope({{}, Begin::Kind::loop}, {}, [] {}); });
  graph.program("add", [&] { graph.assign(x, graph.read(x) + 1); });
  const auto engine = engine_for(graph);
  std::stop_source stop;
  auto endless = engine->run_async("spin", {.stop = stop.get_token()});
  auto next = engine->run_async("add");
  stop.request_stop();
  EXPECT_THROW(endless.get(), Cancelled);
  next.get();
  EXPECT_EQ(engine->read_tensor("x").real(0), 1);
}

TEST(Fork, AChildCannotUseTheParentsSessionAndMayDestroyIt) {
  auto session = std::make_unique<ModelSession>(times(2), Device::open(small_machine(), 1));
  EXPECT_THAT(result_for(*session, 1), ElementsAre(2, -2));
  EXPECT_TRUE(holds_in_a_child([&] {
    const std::string error = error_of([&] { result_for(*session, 1); });
    session.reset();
    return error.find("cannot be used after a fork") != std::string::npos;
  }));
  EXPECT_THAT(result_for(*session, 3), ElementsAre(6, -6));
}

TEST(Fork, AChildCompilesAndOpensADeviceOfItsOwn) {
  ModelSession session(times(2), device_for(small_machine()));
  EXPECT_TRUE(holds_in_a_child([] {
    ModelSession own(times(5), Device::open(small_machine(), 1));
    return result_for(own, 1) == std::vector<double>{5, -5};
  }));
  EXPECT_THAT(result_for(session, 1), ElementsAre(2, -2));
}

}  // namespace
}  // namespace ipusim::test
