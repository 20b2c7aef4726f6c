// What the compiler promises besides right values.

#include "compiler/ops/functions.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/products.hpp"
#include "tests/support/graphs.hpp"
#include "tests/support/places.hpp"

namespace ipusim::test {
namespace {

Tensors layer(const Tensors& x) { return {softmax(gelu(matmul(x[0], x[1])), {1})}; }

HostTensors layer_inputs() {
  Random random(2);
  return {random.fractions({200, 300}), random.fractions({300, 250})};
}

TEST(Determinism, ResultsAndCyclesAreTheSameOnAnyNumberOfThreads) {
  const Machine mk2 = load_machine("mk2");
  const HostTensors inputs = layer_inputs();
  const auto executable = compile_formula(mk2, inputs, layer);
  const auto first = ModelSession(executable, Device::open(mk2, 1)).run(numbered(inputs));
  for (const int threads : {2, 7}) {
    ModelSession session(executable, Device::open(mk2, threads));
    for (int run = 0; run < 2; ++run) {
      const auto again = session.run(numbered(inputs));
      EXPECT_TRUE(matches(again.outputs[0], first.outputs[0]));
      EXPECT_EQ(again.counters, first.counters);
    }
  }
}

TEST(Determinism, CompilingGivesTheSameBytes) {
  for (const int threads : {1, 5}) {
    save_executable(*compile_formula(load_machine("mk2"), layer_inputs(), layer, {threads}),
                    scratch(std::to_string(threads)));
  }
  EXPECT_TRUE(content_of(scratch("1")) == content_of(scratch("5")));
}

TEST(Machines, ChangeTheCyclesAndNotTheResults) {
  const auto base = run_formula(load_machine("small"), layer_inputs(), layer);
  const auto with = [&](const std::string& setting) {
    const auto result = run_formula(machine_named("small", {setting}), layer_inputs(), layer);
    EXPECT_TRUE(matches(result.outputs[0], base.outputs[0], 1e-5)) << setting;
    return result.counters;
  };
  EXPECT_LT(with("chip.tiles=61").compute.value, base.counters.compute.value * 2 / 5);
  EXPECT_LT(with("exchange.bytes_per_cycle=16").exchange.value, base.counters.exchange.value / 2);
  EXPECT_GT(with("matrix.macs_f32=4").compute.value, base.counters.compute.value * 2);
  EXPECT_GT(with("exchange.base_cycles=5000").exchange.value, base.counters.exchange.value + 5000);
  for (const char* setting :
       {"tile.workers=1", "tile.workers=16", "matrix.columns=3", "vector.bytes_per_issue=4", "tile.memory=256 KiB"})
    with(setting);
}

TEST(Planning, LargeProductsUseMostTilesAndSmallOnesFew) {
  const auto tiles = [](int64_t size) {
    const HostTensor square = HostTensor::filled({DataType::float32, {size, size}}, 1);
    return compile_formula(load_machine("mk2"), {square, square},
                           [](const Tensors& x) { return Tensors{matmul(x[0], x[1])}; })
        ->tiles_used;
  };
  EXPECT_GE(tiles(512), 1000);
  EXPECT_LE(tiles(4), 4);
}

TEST(Planning, ConstantsAreFoldedAndChainsFused) {
  const std::string text = listing("fuse_elementwise", {floats({2}, {1, 2})}, [](const Tensors& x) {
    return Tensors{exponential(x[0] * square_root(x[0].graph().constant(floats({2}, {4, 9}))) + 1)};
  });
  EXPECT_THAT(text, Says("[mul add exp]"));
  EXPECT_THAT(text, testing::Not(Says("sqrt")));
}

TEST(Planning, MemoryIsReusedAlongAChain) {
  const auto bytes = [](int layers) {
    return compile_formula(load_machine("small"), {Random(0).fractions({512, 512})},
                           [&](Tensors x) {
                             for (int i = 0; i < layers; ++i) x[0] = x[0] + transpose(x[0], {1, 0});
                             return x;
                           })
        ->max_tile_bytes;
  };
  EXPECT_LT(bytes(40), bytes(2) * 3 / 2);
}

TEST(Planning, WhatDoesNotFitIsReported) {
  const std::string message = error_of([] {
    compile_formula(load_machine("small"), {floats({1}, {1})}, [](const Tensors& x) {
      return Tensors{x[0] + x[0].graph().constant(HostTensor::filled({DataType::float32, {4 << 20}}, 1), "huge")};
    });
  });
  EXPECT_THAT(message, Says("tile 0:", "bytes", "624 KiB", "Largest", "'huge' 1024 KiB"));
}

TEST(Gather, ACoordinateIsCheckedAgainstItsOwnAxis) {
  const HostTensors inputs = {HostTensor::filled({DataType::float32, {3, 4}}, 1),
                              HostTensor::filled({DataType::int32, {1, 1}}, 4)};
  const auto pick = [](const Tensors& x) { return Tensors{gather_elements(x[0], x[1], 1)}; };
  EXPECT_THAT(error_of<ApplicationError>([&] { run_formula(load_machine("small"), inputs, pick); }),
              Says("index 4 is", "axis of 4"));
}

TEST(Gather, AnIndexOutOfRangeStopsTheRun) {
  const HostTensors inputs = {floats({3}, {1, 2, 3}), HostTensor::filled({DataType::int32, {1}}, 3)};
  EXPECT_THAT(error_of<ApplicationError>([&] {
                run_formula(load_machine("small"), inputs,
                            [](const Tensors& x) { return Tensors{gather(x[0], x[1])}; });
              }),
              Says("index 3 is out of range", "axis of 3"));
}

}  // namespace
}  // namespace ipusim::test
