// Chains, reductions and pools against their definitions, at sizes that need pieces, segments and several tiles.

#include <cmath>

#include "compiler/ops/pooling.hpp"
#include "compiler/tile/emit.hpp"
#include "compiler/tile/vector_nest.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

/// Folds `term` over the axes on which `shape` is longer than `result`.
HostTensor fold_by_definition(const Shape& shape, const TensorType& result, ScalarOp op,
                              const std::function<double(const Shape&)>& term) {
  Shape strides = row_major_strides(result.shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) strides[axis] *= result.shape[axis] == 1 ? 0 : 1;
  std::vector<double> totals(result.elements(), op == ScalarOp::add ? 0 : -INFINITY);
  Shape index(shape.size(), 0);
  do {
    double& total = totals[offset_of(index, strides)];
    total = op == ScalarOp::add ? total + term(index) : std::max(total, term(index));
  } while (next_index(index, shape));
  return HostTensor::from_reals(result, totals);
}

double broadcast_at(const HostTensor& tensor, Shape index) {
  for (size_t axis = 0; axis < index.size(); ++axis) index[axis] %= tensor.shape()[axis];
  return at(tensor, index);
}

class VectorWork : public testing::TestWithParam<int> {
 protected:
  void for_seeds(uint32_t count, const std::function<void()>& trial) {
    for (uint32_t seed = 0; seed < count && !HasFailure(); ++seed) {
      SCOPED_TRACE(fmt::format("seed {}", seed));
      random_ = Random(seed * 10'000 + GetParam());
      trial();
    }
  }

  /// One axis takes what the others leave of some tens of thousands of elements.
  Shape large_shape() {
    Shape shape;
    for (int64_t axes = random_.between(0, 3); axes > 0; --axes) shape.push_back(random_.among({2, 3, 5, 8, 12, 19}));
    const int64_t rest = random_.between(7'000, 24'000) / element_count(shape);
    shape.insert(shape.begin() + random_.between(0, std::ssize(shape)), rest);
    return shape;
  }

  Shape some_axes_of(Shape shape) {
    for (int64_t& extent : shape) extent = random_.between(0, 1) == 0 ? 1 : extent;
    return shape;
  }

  DataType float_type() { return random_.among({DataType::float16, DataType::float32}); }

  void expect(const HostTensor& expected, const HostTensors& inputs,
              const std::function<Tensor(const Tensors&)>& formula, double tolerance = 0) {
    const auto result = run_formula(machine_, inputs, [&](const Tensors& x) { return Tensors{formula(x)}; });
    EXPECT_TRUE(matches(result.outputs[0], expected, tolerance))
        << to_string(inputs[0].type()) << " with " << to_string(inputs.back().type()) << " to "
        << to_string(expected.type());
  }

  Machine machine_ = machine_named("mk2", {fmt::format("chip.tiles={}", GetParam())});
  Random random_{0};
};

TEST_P(VectorWork, ChainsWorkInPiecesOverInputsThatRepeatAndOverwriteOneThatIsReadLate) {
  for_seeds(12, [&] {
    const TensorType type{float_type(), large_shape()};
    const HostTensors inputs = {random_.tensor(type), random_.tensor({type.type, some_axes_of(type.shape)}),
                                random_.tensor({type.type, some_axes_of(type.shape)})};
    const HostTensor expected = tabulate(type, [&](const Shape& i) {
      const double x = at(inputs[0], i);
      const double a = broadcast_at(inputs[1], i);
      const double b = broadcast_at(inputs[2], i);
      return (x < b ? (x + a) * (x - b) : a * b + 2) + x;
    });
    expect(expected, inputs, [](const Tensors& x) {
      return select(less(x[0], x[2]), (x[0] + x[1]) * (x[0] - x[2]), x[1] * x[2] + 2) + x[0];
    });
  });
}

TEST_P(VectorWork, ReductionsFoldAnyAxesOfPlainOrComputedTerms) {
  for_seeds(24, [&] {
    const TensorType type{float_type(), large_shape()};
    const Shape kept = some_axes_of(type.shape);
    Shape axes;
    for (const int64_t axis : all_axes(kept.size())) {
      if (kept[axis] == 1) axes.push_back(axis);
    }
    const ScalarOp op = random_.among({ScalarOp::add, ScalarOp::add, ScalarOp::max});
    const bool computed = random_.between(0, 1) == 0;
    const int64_t most = op == ScalarOp::add ? 3 : 2000;
    const HostTensors inputs = {random_.tensor(type, -most, most),
                                random_.tensor({type.type, some_axes_of(type.shape)})};
    const HostTensor expected = fold_by_definition(type.shape, {DataType::float32, kept}, op, [&](const Shape& i) {
      const double x = at(inputs[0], i);
      return computed ? (x - broadcast_at(inputs[1], i)) * x : x;
    });
    expect(expected, inputs, [&](const Tensors& x) {
      const Tensor wide = widened(x[0]);
      return reduce(computed ? (wide - widened(x[1])) * wide : wide, op, axes);
    });
  });
}

TEST_P(VectorWork, PoolsOfAnyGeometryAndOrderOfAxes) {
  for_seeds(24, [&] {
    const auto rank = static_cast<size_t>(random_.between(1, 3));
    Shape space;
    Shape kernel;
    Shape positions;
    WindowGeometry geometry;
    for (size_t axis = 0; axis < rank; ++axis) {
      const int64_t size = kernel.emplace_back(random_.between(1, rank == 1 ? 9 : rank == 2 ? 5 : 3));
      const int64_t stride = geometry.strides.emplace_back(random_.between(1, 3));
      const int64_t span = (size - 1) * geometry.dilations.emplace_back(random_.among({1, 1, 2, 3})) + 1;
      const int64_t padding = geometry.before.emplace_back(random_.between(0, 1) * (size / 2)) +
                              geometry.after.emplace_back(random_.between(0, 1) * (size / 2));
      const int64_t extent = space.emplace_back(span + random_.between(0, rank == 1 ? 300 : rank == 2 ? 14 : 4));
      positions.push_back((extent + padding - span) / stride + 1);
    }
    const Shape planes = {random_.between(1, 2), random_.among({1, 3, 8})};
    const bool channels_last = random_.between(0, 1) == 0;
    const ScalarOp op = random_.among({ScalarOp::add, ScalarOp::max});
    const DataType type = float_type();
    const HostTensor x = random_.tensor(
        {type, channels_last ? joined({{planes[0]}, space, {planes[1]}}) : joined({planes, space})}, -99, 99);

    constexpr double fill = -7;
    const Shape pooled = joined({planes, positions});
    const TensorType result{op == ScalarOp::add ? DataType::float32 : type, joined({pooled, Shape(rank, 1)})};
    const HostTensor expected = fold_by_definition(joined({pooled, kernel}), result, op, [&](const Shape& i) {
      Shape place;
      for (size_t axis = 0; axis < rank; ++axis) {
        place.push_back(i[2 + axis] * geometry.strides[axis] + i[2 + rank + axis] * geometry.dilations[axis] -
                        geometry.before[axis]);
        if (place.back() < 0 || place.back() >= space[axis]) return fill;
      }
      return at(x, channels_last ? joined({{i[0]}, place, {i[1]}}) : joined({{i[0], i[1]}, place}));
    });
    expect(expected, {x}, [&](const Tensors& given) {
      const Tensor image = channels_last ? move_axis(given[0], -1, 1) : given[0];
      const Tensor folded = Pool(space, kernel, geometry, false).fold(image, op, fill, fill);
      return reshape(cast(folded, result.type), result.shape);
    });
  });
}

INSTANTIATE_TEST_SUITE_P(Tiles, VectorWork, testing::Values(1, 16), testing::PrintToStringParamName());

TEST(VectorMemory, AChainAndASumOfSquaresNeedNoRoomForTheirIntermediateValues) {
  // The input takes two thirds of the only tile.
  const Machine machine = machine_named("mk2", {"chip.tiles=1"});
  const HostTensor x = Random(1).tensor({DataType::float16, {3, 70'001}});
  const auto result = run_formula(machine, {x}, [](const Tensors& given) {
    const Tensor wide = widened(given[0]);
    const Tensor squares = reduce(wide * wide, ScalarOp::add, {1});
    return Tensors{squares, cast((wide + 1) * (wide - 2) + wide, DataType::float16)};
  });
  EXPECT_TRUE(matches(result.outputs[0], fold_by_definition(x.shape(), {DataType::float32, {3, 1}}, ScalarOp::add,
                                                            [&](const Shape& i) { return at(x, i) * at(x, i); })));
  EXPECT_TRUE(matches(result.outputs[1], tabulate(x.type(), [&](const Shape& i) { return at(x, i) * at(x, i) - 2; })));
}

RunCounters counters_of(int tiles, const TensorType& type, const std::function<Tensor(Tensor)>& formula) {
  return run_formula(machine_named("mk2", {fmt::format("chip.tiles={}", tiles)}), {Random(1).tensor(type)},
                     [&](const Tensors& x) { return Tensors{formula(x[0])}; })
      .counters;
}

TEST(VectorCycles, OneRowIsSharedBetweenWorkersAndThenBetweenTiles) {
  constexpr int64_t length = 24'000;
  const auto on_chip = [](int tiles) {
    const RunCounters counters =
        counters_of(tiles, {DataType::float32, {1, length}}, [](Tensor x) { return reduce(x, ScalarOp::add, {1}); });
    return (counters.total() - counters.host).value;
  };
  // A tile adds two float32 a cycle when all its workers are busy.
  EXPECT_LT(on_chip(1), length / 2 + 600);
  EXPECT_LT(on_chip(16), length / 2 / 16 + 1200);
}

TEST(VectorCycles, TheEstimateOfAVertexIsWithinATwentiethOfItsRun) {
  const Machine machine = machine_named("mk2", {"chip.tiles=1"});
  using enum VectorFormula::Value::Kind;
  constexpr auto f32 = isa::ElementType::f32;
  const VectorFormula formula{{{isa::VectorOp::fmul, f32, {{array, 0}, {array, 1}}},
                               {isa::VectorOp::fexp, f32, {{array, 0}}},
                               {isa::VectorOp::fadd, f32, {{step, 0}, {step, 1}}}}};
  const auto cycles_of = [&](const VectorNest& nest, int times) {
    TileProgram program{.buffers = {{TileId{0}, 0, 1 << 19, true}}};
    const std::array<Place, 3> places = {{{0}, {0, 1 << 17}, {0, 2 << 17}}};
    program.steps = {{0, Control{Control::Kind::program}},
                     {0, ComputeSet{std::vector(times, nest.vertex(TileId{0}, places, {0, 3 << 17}))}},
                     {0, Control{Control::Kind::end}}};
    return static_cast<double>(engine_for(emit(program, machine))->run().compute.value);
  };
  // These take one instruction for each step, many pieces, and loops round small instructions.
  for (const Shape& shape : {Shape{1, 1, 100}, Shape{1, 1, 30'000}, Shape{9, 11, 6}}) {
    const VectorArray dense{f32, row_major_strides(shape)};
    const VectorNest nest(machine, formula, shape, {dense, {f32, {shape[2], 0, 1}}, dense});
    EXPECT_NEAR(nest.cycles() / (cycles_of(nest, 2) - cycles_of(nest, 1)), 1, 0.05) << to_string(shape);
  }
}

TEST(VectorCycles, APoolFetchesLittleMoreThanItsInput) {
  const TensorType type{DataType::float16, {2, 8, 32, 32}};
  const RunCounters counters = counters_of(16, type, [](Tensor x) {
    return Pool({32, 32}, {3, 3}, {{1, 1}, {1, 1}, {1, 1}, {1, 1}}, false).fold(x, ScalarOp::max, -9, -9);
  });
  // The result may have to move too, on its way to the host.
  EXPECT_LT(counters.exchange_bytes, 3 * type.bytes());
}

}  // namespace
}  // namespace ipusim::test
