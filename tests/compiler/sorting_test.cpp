// Sorts and top-k against std::stable_sort.

#include "compiler/ops/sorting.hpp"

#include <cmath>

#include "compiler/graph/evaluate.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

/// Few different values, so that there are many ties, with those at the type's edges among them.
HostTensor with_ties(Random& random, const TensorType& type) {
  const int64_t spread = random.among<int64_t>({2, 100});
  return tabulate(type, [&](const Shape&) {
    if (random.between(0, 7) > 0 || type.type == DataType::boolean) {
      return std::clamp(static_cast<double>(random.between(-spread, spread)), lowest_value(type.type),
                        highest_value(type.type));
    }
    if (is_float(type.type)) return random.among({-HUGE_VAL, HUGE_VAL, std::nan(""), -std::nan(""), -0.0, 0x1p-24});
    return random.among({lowest_value(type.type), highest_value(type.type)});
  });
}

/// Checks the values, with the signs of their zeros, and the indices of a matrix's rows.
void expect_ranked(const HostTensor& x, int64_t k, bool greatest, const HostTensor& values, const HostTensor& indices) {
  const int64_t length = x.shape()[1];
  for (int64_t row = 0; row < x.shape()[0]; ++row) {
    const auto element = [&](int64_t i) { return x.real(row * length + i); };
    const auto below = [&](int64_t a, int64_t b) {
      return element(a) < element(b) || (std::isnan(element(b)) && !std::isnan(element(a)));
    };
    std::vector<int64_t> order(length);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int64_t a, int64_t b) { return greatest ? below(b, a) : below(a, b); });
    for (int64_t i = 0; i < k; ++i) {
      const double expected = element(order[i]);
      const double found = values.real(row * k + i);
      ASSERT_EQ(indices.integer(row * k + i), order[i]) << "row " << row << ", place " << i;
      ASSERT_TRUE(std::isnan(expected) ? std::isnan(found)
                                       : found == expected && std::signbit(found) == std::signbit(expected))
          << found << " for " << expected;
    }
  }
}

Formula ranking(int64_t k, bool greatest) {
  return [=](const Tensors& x) {
    const Ranked ranked = top_k(x[0], k, 1, greatest);
    return Tensors{ranked.values, ranked.indices};
  };
}

TEST(Sorting, RandomCasesAreAStableSortOnTheDeviceAndWhenFolded) {
  Random random(1);
  const std::array machines = {load_machine("small"), machine_named("small", {"chip.tiles=45", "tile.workers=4"})};
  for (int round = 0; round < 60; ++round) {
    using enum DataType;
    const int64_t rows = random.among<int64_t>({1, 1, 2, 5, 70});
    const int64_t length = random.between(1, random.among<int64_t>({9, 4000 / rows}));
    const int64_t k = random.among({int64_t{1}, length, length, random.between(1, length), 1 + length / 20});
    const bool greatest = random.between(0, 1) == 1;
    const HostTensor x =
        with_ties(random, {random.among({float32, float32, float16, int32, int8, uint8, boolean}), {rows, length}});
    SCOPED_TRACE(fmt::format("{} of {}, greatest {}", k, to_string(x.type()), greatest));
    const HostTensors found = run_formula(machines[round % 2], {x}, ranking(k, greatest)).outputs;
    EXPECT_EQ(found[0].type().type, x.type().type);
    expect_ranked(x, k, greatest, found[0], found[1]);

    Graph graph;
    graph.program("main", [&] {
      const Tensors known = ranking(k, greatest)({graph.constant(x)});
      expect_ranked(x, k, greatest, evaluate(known[0]), evaluate(known[1]));
    });
  }
}

TEST(Sorting, CyclesDoNotDependOnTheValues) {
  Random random(2);
  const TensorType type{DataType::float32, {3, 777}};
  const HostTensor ascending = tabulate(type, [](const Shape& i) { return static_cast<double>(i[1]); });
  const Machine small = load_machine("small");
  for (const int64_t k : {777, 40}) {
    ModelSession session(compile_formula(small, {ascending}, ranking(k, true)), device_for(small));
    const auto counters = session.run(numbered({ascending})).counters;
    for (const HostTensor& x : {HostTensor::filled(type, 1), with_ties(random, type), random.fractions(type.shape)})
      EXPECT_EQ(session.run(numbered({x})).counters, counters);
  }
}

TEST(Sorting, AFewOfTheBestTakeFarFewerCyclesThanAll) {
  const HostTensor x = Random(3).fractions({1, 30'000});
  const auto cycles = [&](int64_t k) {
    return run_formula(load_machine("small"), {x}, ranking(k, true)).counters.compute;
  };
  EXPECT_LT(cycles(5).value, cycles(30'000).value / 2);
}

TEST(Sorting, RowsThatDoNotFitAtOnceAreSortedInParts) {
  const HostTensor x = Random(4).tensor({DataType::int8, {40, 2000}}, -100, 100);
  const auto found = run_formula(machine_named("small", {"tile.memory=64 KiB"}), {x}, ranking(3, false)).outputs;
  expect_ranked(x, 3, false, found[0], found[1]);
}

}  // namespace
}  // namespace ipusim::test
