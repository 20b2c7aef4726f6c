// Random numbers, stochastic rounding and floating-point traps.

#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/ops/random.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

double average(const HostTensor& tensor, int power = 1) {
  double sum = 0;
  for (const double value : tensor.reals()) sum += std::pow(value, power);
  return sum / static_cast<double>(tensor.type().elements());
}

TEST(RandomNumbers, HaveTheirDistributionsAndFollowFromTheSeed) {
  Graph graph(2);
  const TensorType type{DataType::float32, {50'000}};
  graph.program("main", [&] {
    int count = 0;
    const Tensor first = random_uniform(graph, type, 2, 4);
    for (const Tensor& x : {first, random_normal(graph, type, 1, 2), bernoulli(graph.filled(type, 0.25)),
                            (first - 3) * (random_uniform(graph, type, 2, 4) - 3)}) {
      graph.host_store(graph.stream({std::to_string(count++), x.type(), true}), x);
    }
  });
  const Machine machine = machine_named("small", {"chips=2"});
  ModelSession session(std::make_shared<Executable>(compile(graph, machine)), device_for(machine));
  const auto draw = [&](uint32_t seed) {
    session.engine().set_random_seed(seed);
    return session.run({}).outputs;
  };
  const HostTensors drawn = draw(5);
  EXPECT_NEAR(average(drawn[0]), 3, 0.01);
  EXPECT_NEAR(average(drawn[0], 2), 9 + 1. / 3, 0.05);
  EXPECT_NEAR(average(drawn[1]), 1, 0.03);
  EXPECT_NEAR(average(drawn[1], 2), 5, 0.1);
  EXPECT_NEAR(average(drawn[2]), 0.25, 0.01);
  EXPECT_NEAR(average(drawn[3]), 0, 0.01);
  const std::vector<double> values = drawn[0].reals();
  EXPECT_GT(std::set(values.begin(), values.end()).size(), 99'000);

  EXPECT_FALSE(matches(session.run({}).outputs[0], drawn[0]));
  EXPECT_FALSE(matches(draw(6)[0], drawn[0]));
  EXPECT_TRUE(matches(draw(5)[1], drawn[1]));
}

TEST(StochasticRounding, KeepsWhatRoundingToNearestLoses) {
  const Formula formula = [](const Tensors& x) {
    return repeat(x[0].graph(), 100, x, [](const Tensors& v) { return Tensors{v[0] + 0x1p-13}; });
  };
  const auto run = [&](bool stochastic) {
    return run_formula(load_machine("small"), {HostTensor::filled({DataType::float16, {4000}}, 1)}, formula,
                       {.stochastic_rounding = stochastic})
        .outputs[0];
  };
  EXPECT_EQ(average(run(false)), 1);
  EXPECT_NEAR(average(run(true)), 1 + 100 * 0x1p-13, 3e-4);
  EXPECT_TRUE(matches(run(true), run(true)));
}

TEST(FloatTraps, NameTheExceptionAndTheOperation) {
  using Function = Tensor (*)(Tensor);
  const auto run = [](double value, Function function, uint32_t traps) {
    run_formula(load_machine("small"), {floats({2, 2}, {1, value, value, value})},
                [&](const Tensors& x) {
                  x[0].graph().set_label("suspect");
                  return Tensors{function(x[0])};
                },
                {.float_traps = traps});
  };
  const auto check = [&](double value, Function function, uint32_t exception, const char* name) {
    EXPECT_THAT(error_of<ApplicationError>([&] { run(value, function, exception); }),
                Says("tile 0:", name, "in 'suspect'"));
    run(value, function, isa::all_float_exceptions & ~exception);
  };
  check(
      0, [](Tensor x) { return 1 / x; }, isa::float_division_by_zero, "division by zero");
  check(0, logarithm, isa::float_division_by_zero, "division by zero");
  check(
      0, [](Tensor x) { return x / x; }, isa::float_invalid, "invalid operation");
  check(-1, square_root, isa::float_invalid, "invalid operation");
  check(100, exponential, isa::float_overflow, "overflow");
  check(
      1e5, [](Tensor x) { return cast(x, DataType::float16); }, isa::float_overflow, "overflow");
  check(
      3e38, [](Tensor x) { return reduce(x, ScalarOp::add, {0}); }, isa::float_overflow, "overflow");
  check(
      3e38, [](Tensor x) { return reduce(x, ScalarOp::add, {1}); }, isa::float_overflow, "overflow");
  check(
      1e30, [](Tensor x) { return matmul(x, x); }, isa::float_overflow, "overflow");

  // Passing on an infinity or a NaN is no exception, and nor is what happens inside an approximation.
  run(
      HUGE_VAL, [](Tensor x) { return x + 1; }, isa::all_float_exceptions);
  run(
      NAN, [](Tensor x) { return matmul(x, x) * 2; }, isa::all_float_exceptions);
  run(
      -200, [](Tensor x) { return sigmoid(x) + softplus(x) + gelu(x) + softmax(x, {0}); }, isa::all_float_exceptions);
}

}  // namespace

}  // namespace ipusim::test
