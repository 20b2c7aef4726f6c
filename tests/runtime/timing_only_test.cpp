// What a timing-only engine computes, and what it refuses.

#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/indexing.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

/// The sum of the first input chooses between branches of different lengths, which work on the second.
class TimingOnlyBranch : public testing::Test {
 protected:
  Machine machine_ = load_machine("small");
  HostTensor data_ = Random(1).fractions({40, 30});
  HostTensor no_data_ = HostTensor::absent(data_.type());
  std::shared_ptr<const Executable> executable_ =
      compile_formula(machine_, {floats({3}, {0, 0, 0}), data_}, [](const Tensors& x) {
        return conditional(
            reshape(less(0, reduce(x[0], ScalarOp::add, {0})), {}), [&] { return Tensors{x[1] + 1}; },
            [&] { return Tensors{x[1] / (x[1] * x[1] + 3)}; });
      });
};

TEST_F(TimingOnlyBranch, WhatDecidesItIsComputedAndTheRestIsAbsent) {
  std::set<int64_t> totals;
  for (const double sign : {1, -1}) {
    const HostTensor chooser = floats({3}, {sign, -2 * sign, 4 * sign});
    const auto full = ModelSession(executable_, device_for(machine_)).run(numbered({chooser, data_}));
    const auto timed =
        ModelSession(executable_, device_for(machine_), RunMode::timing_only).run(numbered({chooser, no_data_}));
    EXPECT_EQ(figures_of(timed.counters), figures_of(full.counters));
    EXPECT_EQ(timed.outputs[0].shape(), data_.shape());
    EXPECT_THAT(error_of([&] { (void)timed.outputs[0].reals(); }), HasSubstr("which has none"));
    totals.insert(timed.counters.total().value);
  }
  EXPECT_EQ(totals.size(), 2);
}

TEST_F(TimingOnlyBranch, AValueThatIsNeededAndAbsentIsRefusedByName) {
  const HostTensor chooser = floats({3}, {1, 2, 3});
  ModelSession timed(executable_, device_for(machine_), RunMode::timing_only), full(executable_, device_for(machine_));
  EXPECT_THAT(error_of([&] {
                timed.run(numbered({HostTensor::absent(chooser.type()), data_}));
              }),
              Says("input '0'", "decide how long"));
  EXPECT_THAT(error_of([&] { full.run(numbered({chooser, no_data_})); }), Says("input '1'", "only a timing-only run"));
}

TEST_F(TimingOnlyBranch, TheDeviceStopsAtAnUnknownValueThatTheCompilerHasMissed) {
  auto wrong = std::make_shared<Executable>(*executable_);
  for (StreamInfo& stream : wrong->streams) stream.decides_time = false;
  ModelSession timed(wrong, device_for(machine_), RunMode::timing_only);
  EXPECT_THAT(error_of<ApplicationError>([&] { timed.run({}); }), HasSubstr("a timing-only run does not compute"));
}

TEST(TimingOnly, ConstantIndicesThatAreAbsentAreRefusedByName) {
  Graph graph;
  graph.program("main", [&] {
    const Tensor positions = graph.constant(HostTensor::absent({DataType::int32, {8}}), "positions");
    EXPECT_THAT(error_of([&] {
                  gather(graph.filled({DataType::float32, {9, 2}}, 1), slice(positions, 0, 0, 4) + 1, 0);
                }),
                HasSubstr("'positions' has no values"));
  });
}

}  // namespace
}  // namespace ipusim::test
