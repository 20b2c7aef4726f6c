#include "compiler/ops/remote.hpp"
#include "runtime/c/ipusim.h"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

/// y = x + the variable "total" + row 0 of "rows", which both then become.
class CApi : public testing::Test {
 protected:
  void SetUp() override {
    Graph graph;
    const TensorType type{DataType::float32, {}};
    graph.program("main", [&] {
      const Variable total = graph.variable("total", floats({}, {0}));
      const RemoteBuffer rows = graph.remote_buffer("rows", type);
      const Tensor x = graph.host_load(graph.stream({"x", type}));
      const Tensor y = x + graph.read(total) + remote_load(rows);
      graph.assign(total, y);
      remote_store(y, {}, rows);
      graph.host_store(graph.stream({"y", type, true}), y);
    });
    save_executable(compile(graph, load_machine("small")), scratch("c.ipux"));
    ipusim_executable* executable = nullptr;
    ASSERT_EQ(ipusim_executable_load(scratch("c.ipux").c_str(), &executable), IPUSIM_OK);
    ASSERT_EQ(ipusim_device_open("small", 1, 0, &device_), IPUSIM_OK);
    ASSERT_EQ(ipusim_engine_create(executable, device_, &engine_), IPUSIM_OK);
    ipusim_executable_free(executable);
  }
  void TearDown() override {
    ipusim_device_free(device_);
    ipusim_engine_free(engine_);
  }

  ipusim_device* device_ = nullptr;

  ipusim_engine* engine_ = nullptr;
};

TEST_F(CApi, RunsWithCallbacksTensorsAndRows) {
  float x = 1;
  float y = 0;
  const float ten = 10;
  const auto produce = [](void* context, void* item, size_t bytes) { return std::memcpy(item, context, bytes), 0; };
  const auto consume = [](void* context, const void* item, size_t bytes) {
    return std::memcpy(context, item, bytes), 0;
  };
  ASSERT_EQ(ipusim_connect_producer(engine_, "x", 0, produce, &x, 1), IPUSIM_OK);
  ASSERT_EQ(ipusim_connect_consumer(engine_, "y", 0, consume, &y), IPUSIM_OK);
  ASSERT_EQ(ipusim_write_tensor(engine_, "total", 0, &ten, 4), IPUSIM_OK);
  ASSERT_EQ(ipusim_write_remote(engine_, "rows", 0, 0, &ten, 4), IPUSIM_OK);
  ipusim_cycles cycles{};
  ASSERT_EQ(ipusim_run(engine_, nullptr, &cycles), IPUSIM_OK);
  EXPECT_EQ(y, 21);
  EXPECT_GT(cycles.compute, 0);
  ASSERT_EQ(ipusim_read_tensor(engine_, "total", 0, &x, 4), IPUSIM_OK);
  ASSERT_EQ(ipusim_read_remote(engine_, "rows", 0, 0, &y, 4), IPUSIM_OK);
  EXPECT_EQ(std::pair(x, y), std::pair(21.F, 21.F));
}

TEST_F(CApi, RecoversFromAnInjectedFault) {
  const float ten = 10;
  float y = 0;
  ASSERT_EQ(ipusim_connect_input(engine_, "x", 0, &ten, 4), IPUSIM_OK);
  ASSERT_EQ(ipusim_connect_output(engine_, "y", 0, &y, 4), IPUSIM_OK);
  ASSERT_EQ(ipusim_write_remote(engine_, "rows", 0, 0, &ten, 4), IPUSIM_OK);
  EXPECT_EQ(ipusim_device_inject(device_, "{kind: gremlin}"), IPUSIM_INPUT_ERROR);
  ASSERT_EQ(ipusim_device_inject(device_, "{kind: hung_tile, tile: 0, event: run}"), IPUSIM_OK);
  ASSERT_EQ(ipusim_run(engine_, nullptr, nullptr), IPUSIM_RECOVERABLE_ERROR);
  const std::string action = ipusim_recovery_action();
  EXPECT_EQ(action, "IPU_RESET");
  EXPECT_EQ(ipusim_device_recover(device_, "KICK"), IPUSIM_INPUT_ERROR);
  ASSERT_EQ(ipusim_device_recover(device_, action.c_str()), IPUSIM_OK);
  ASSERT_EQ(ipusim_run(engine_, nullptr, nullptr), IPUSIM_OK) << ipusim_last_error();
  EXPECT_EQ(y, 20);
}

TEST_F(CApi, ErrorsComeAsStatusesWithMessages) {
  double wide = 0;
  // The engine keeps its device.
  ipusim_device_free(std::exchange(device_, nullptr));
  EXPECT_EQ(ipusim_run(engine_, "main", nullptr), IPUSIM_INPUT_ERROR);
  EXPECT_THAT(ipusim_last_error(), Says("'x'", "not connected"));
  EXPECT_EQ(ipusim_run(nullptr, nullptr, nullptr), IPUSIM_INPUT_ERROR);
  EXPECT_EQ(ipusim_read_tensor(engine_, "total", 0, &wide, sizeof(wide)), IPUSIM_INPUT_ERROR);
  ASSERT_EQ(ipusim_connect_output(engine_, "y", 0, &wide, sizeof(wide)), IPUSIM_OK);
  ASSERT_EQ(ipusim_connect_producer(
                engine_, "x", 0, [](void*, void*, size_t) { return -5; }, nullptr, 0),
            IPUSIM_OK);
  EXPECT_EQ(ipusim_run(engine_, nullptr, nullptr), IPUSIM_APPLICATION_ERROR);
  EXPECT_THAT(ipusim_last_error(), Says("'x'", "returned -5"));
  ipusim_device* device = nullptr;
  EXPECT_EQ(ipusim_device_connect(scratch("absent").c_str(), &device), IPUSIM_UNRECOVERABLE_ERROR);
}

}  // namespace
}  // namespace ipusim::test
