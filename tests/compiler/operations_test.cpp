// Operations of random odd shapes against their definitions, on machines of 1, 16 and 1,472 tiles.

#include <cmath>

#include "compiler/ops/functions.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/products.hpp"
#include "tests/support/graphs.hpp"

namespace ipusim::test {
namespace {

class Operations : public testing::TestWithParam<int> {
 protected:
  void trials(uint32_t count, const std::function<void()>& trial) {
    for (uint32_t seed = 0; seed < count && !HasFailure(); ++seed) {
      SCOPED_TRACE(fmt::format("seed {}", seed));
      random_ = Random(seed * 10'000 + GetParam());
      trial();
    }
  }

  int64_t extent(int64_t most) {
    const auto choice = random_.among<int64_t>({1, 1, 2, 3, 4, 5, 7, 8, 13, 16, 31, 67, 127, 257, 1009, 4099});
    return random_.between(0, 40) == 0 ? 0 : choice <= most ? choice : random_.between(1, most);
  }

  Shape shape(int64_t most_elements) {
    Shape result;
    for (int64_t axes = random_.between(1, 4); axes > 0; --axes)
      result.push_back(extent(most_elements / std::max<int64_t>(element_count(result), 1)));
    return element_count(result) == 0 ? Shape{2, 0, 3} : result;
  }

  void check(const HostTensors& inputs, const HostTensor& expected,
             const std::function<Tensor(const Tensors&)>& formula, double tolerance = 0) {
    const auto result = run_formula(machine_, inputs, [&](const Tensors& x) { return Tensors{formula(x)}; });
    EXPECT_TRUE(matches(result.outputs[0], expected, tolerance))
        << to_string(inputs[0].type()) << " to " << to_string(expected.type());
  }

  /// Applies one random view to the host's value, and returns the same for the graph.
  std::function<Tensor(Tensor)> random_view(HostTensor& value);

  Machine machine_ = machine_named("mk2", {fmt::format("chip.tiles={}", GetParam())});
  Random random_{0};
};

std::function<Tensor(Tensor)> Operations::random_view(HostTensor& value) {
  const HostTensor old = value;
  Shape to = old.shape();
  const int64_t axis = random_.between(0, std::ssize(to) - 1);
  const int64_t other = random_.between(0, std::ssize(to) - 1);
  const int64_t length = to[axis];
  const auto along = [&](int64_t count, const std::function<int64_t(int64_t)>& source) {
    to[axis] = count;
    value = tabulate({old.type().type, to}, [&](Shape i) {
      i[axis] = source(i[axis]);
      return i[axis] < 0 || i[axis] >= length ? 1 : at(old, i);
    });
  };
  switch (random_.between(0, old.type().elements() > 8000 ? 2 : 4)) {
    case 0: {
      Shape order = all_axes(to.size());
      std::swap(order[axis], order[other]);
      value = tabulate({old.type().type, pick(to, order)}, [&](const Shape& i) { return at(old, pick(i, order)); });
      return [=](Tensor x) { return transpose(x, order); };
    }
    case 1:
      std::swap(to[axis], to[other]);
      value = {{old.type().type, to}, old.data()};
      return [=](Tensor x) { return reshape(x, to); };
    case 2: {
      const auto step = random_.among<int64_t>({1, 2, 3, -1, -2});
      const int64_t skipped = random_.between(0, length / 3);
      const int64_t start = step > 0 ? skipped : length - 1 - skipped;
      along(ceil_div(length - skipped, std::abs(step)), [&](int64_t i) { return start + i * step; });
      return [=](Tensor x) { return slice(x, axis, start, step * max_elements, step); };
    }
    case 3:
      along(2 * length, [&](int64_t i) { return i % length; });
      return [=](Tensor x) { return concat({x, x}, axis); };
    default:
      along(length + 1, [&](int64_t i) { return i - other % 2; });
      return [=](Tensor x) { return pad(x, axis, other % 2, 1 - other % 2, x.graph().filled({x.dtype(), {}}, 1)); };
  }
}

TEST_P(Operations, ChainsOfViews) {
  trials(150, [&] {
    const auto type = random_.among({DataType::float32, DataType::float16, DataType::int32, DataType::boolean});
    const HostTensor input = random_.tensor({type, shape(5000)}, 0, type == DataType::boolean ? 1 : 2000);
    HostTensor expected = input;
    std::vector<std::function<Tensor(Tensor)>> views;
    for (int64_t count = random_.between(1, 5); count > 0; --count) views.push_back(random_view(expected));
    check({input}, expected, [&](Tensors x) {
      for (const auto& view : views) x[0] = random_.between(0, 3) == 0 ? maximum(view(x[0]), 0) : view(x[0]);
      return x[0];
    });
  });
}

TEST_P(Operations, FusedFormulasWithBroadcasting) {
  trials(80, [&] {
    const TensorType type{random_.among({DataType::float32, DataType::float16, DataType::int32}), shape(15'000)};
    HostTensors in = {random_.tensor(type)};
    for (int i = 0; i < 2; ++i) {
      TensorType part = type;
      for (int64_t& size : part.shape) size = random_.between(0, 1) == 0 ? 1 : size;
      in.push_back(random_.tensor(part));
    }
    const auto value = [&](size_t input, Shape index) {
      for (size_t axis = 0; axis < index.size(); ++axis) index[axis] %= in[input].shape()[axis];
      return at(in[input], index);
    };
    const HostTensor expected = tabulate(type, [&](const Shape& i) {
      const double sum = value(0, i) + value(1, i);
      return (sum < value(2, i) ? sum * sum : value(2, i) - sum) + sum * std::max(value(1, i), 1.0);
    });
    check(in, expected, [](const Tensors& x) {
      const Tensor sum = x[0] + x[1];
      return select(less(sum, x[2]), sum * sum, x[2] - sum) + sum * maximum(x[1], 1);
    });
  });
}

TEST_P(Operations, Reductions) {
  trials(80, [&] {
    const HostTensor input =
        random_.tensor({random_.among({DataType::float32, DataType::int32}), shape(40'000)}, -99, 99);
    const bool sum = input.type().elements() == 0 || random_.between(0, 1) == 0;
    TensorType type = input.type();
    Shape axes;
    for (const int64_t axis : all_axes(type.shape.size())) {
      if (random_.between(0, 1) == 0) type.shape[axes.emplace_back(axis)] = 1;
    }
    std::vector<double> totals(type.elements(), sum ? 0 : -99);
    Shape strides = row_major_strides(type.shape);
    for (const int64_t axis : axes) strides[axis] = 0;
    tabulate(input.type(), [&](const Shape& i) {
      double& total = totals[offset_of(i, strides)];
      return total = sum ? total + at(input, i) : std::max(total, at(input, i));
    });
    check({input}, HostTensor::from_reals(type, totals),
          [&](const Tensors& x) { return reduce(x[0], sum ? ScalarOp::add : ScalarOp::max, axes); });
  });
}

TEST_P(Operations, MatrixProducts) {
  trials(50, [&] {
    const auto type = random_.among({DataType::float32, DataType::float16});
    const int64_t batch = extent(3);
    const int64_t k = extent(1009);
    const int64_t m = extent(std::min<int64_t>(67, 4000 / (k + 1)));
    const int64_t n = extent(std::min<int64_t>(127, 8000 / (k + 1)));
    const HostTensor a = random_.tensor({type, {batch, m, k}});
    const HostTensor b = random_.tensor({type, {random_.among<int64_t>({1, batch}), n, k}});
    const bool constant = random_.between(0, 1) == 0;
    const HostTensor expected = tabulate({type, {batch, m, n}}, [&](const Shape& i) {
      const int64_t row = (i[0] * m + i[1]) * k;
      const int64_t column = (i[0] % b.shape()[0] * n + i[2]) * k;
      double sum = 0;
      for (int64_t j = 0; j < k; ++j) sum += a.real(row + j) * b.real(column + j);
      return sum;
    });
    check({a, b}, expected, [&](const Tensors& x) {
      return matmul(x[0], transpose(constant ? x[0].graph().constant(b) : x[1], {0, 2, 1}));
    });
  });
}

TEST_P(Operations, Convolutions) {
  trials(40, [&] {
    const auto type = random_.among({DataType::float32, DataType::float16});
    const auto pair = [&](int64_t least, int64_t most) {
      return Shape{random_.between(least, most), random_.between(least, most)};
    };
    const WindowGeometry g{pair(1, 3), pair(1, 2), pair(0, 2), pair(0, 2)};
    const auto groups = random_.among<int64_t>({1, 1, 2, 5});
    const int64_t channels = random_.between(1, 19 / groups);
    const int64_t features = random_.between(1, 19 / groups);
    const Shape kernel = pair(1, 3);
    const Shape space = pair(5, 17);
    const HostTensor x = random_.tensor({type, joined({{extent(2), groups * channels}, space})});
    const HostTensor w = random_.tensor({type, joined({{groups * features, channels}, kernel})});
    const auto places = [&](int i) {
      return (g.before[i] + space[i] + g.after[i] - (kernel[i] - 1) * g.dilations[i] - 1) / g.strides[i] + 1;
    };
    const HostTensor expected =
        tabulate({type, {x.shape()[0], groups * features, places(0), places(1)}}, [&](const Shape& i) {
          double sum = 0;
          for (int64_t tap = 0; tap < kernel[0] * kernel[1]; ++tap) {
            const int64_t row = i[2] * g.strides[0] + tap / kernel[1] * g.dilations[0] - g.before[0];
            const int64_t column = i[3] * g.strides[1] + tap % kernel[1] * g.dilations[1] - g.before[1];
            if (row < 0 || row >= space[0] || column < 0 || column >= space[1]) continue;
            for (int64_t c = 0; c < channels; ++c) {
              sum += at(x, {i[0], i[1] / features * channels + c, row, column}) *
                     at(w, {i[1], c, tap / kernel[1], tap % kernel[1]});
            }
          }
          return sum;
        });
    check({x}, expected, [&](const Tensors& in) { return convolution(in[0], in[0].graph().constant(w), g, groups); });
  });
}

TEST_P(Operations, Gathers) {
  trials(40, [&] {
    const int64_t rows = extent(1009) + 1;
    const HostTensor table = random_.tensor(
        {random_.among({DataType::float32, DataType::float16, DataType::int8}), {2, rows, extent(13)}}, -99, 99);
    const HostTensor indices = random_.tensor({DataType::int32, {extent(257)}}, -rows, rows - 1);
    const HostTensor expected =
        tabulate({table.type().type, {2, indices.shape()[0], table.shape()[2]}}, [&](const Shape& i) {
          return at(table, {i[0], (indices.integer(i[1]) + rows) % rows, i[2]});
        });
    check({table, indices}, expected, [](const Tensors& x) { return gather(x[0], x[1], 1); });
  });
}

TEST_P(Operations, FunctionsMadeOfFormulas) {
  const HostTensor x = random_.fractions({2003});
  const auto check_function = [&](Tensor (*function)(Tensor), double (*exact)(double)) {
    const HostTensor expected = tabulate(x.type(), [&](const Shape& i) { return exact(8 * at(x, i)); });
    check(
        {x}, expected, [&](const Tensors& in) { return function(in[0] * 8); }, 5e-7);
  };
  check_function(error_function, std::erf);
  check_function(sine, std::sin);
  check_function(cosine, std::cos);
  check_function(softplus, [](double value) { return std::log1p(std::exp(value)); });
}

TEST_P(Operations, LargeAnglesAreRight) {
  const HostTensor x = floats({6}, {999'999, 1'000'001, -2.1e7, 1.37e8, 6e10, 1e12});
  const HostTensor expected = tabulate(x.type(), [&](const Shape& i) { return std::cos(at(x, i)); });
  check(
      {x}, expected, [](const Tensors& in) { return cosine(in[0]); }, 1e-5);
}

TEST_P(Operations, ProductsWithVectors) {
  const HostTensors in = {floats({2}, {1, 2}), floats({2, 2}, {3, 4, 5, 6})};
  check(in, floats({}, {5}), [](const Tensors& x) { return matmul(x[0], x[0]); });
  check(in, floats({2}, {13, 16}), [](const Tensors& x) { return matmul(x[0], x[1]); });
  check(in, floats({2}, {11, 17}), [](const Tensors& x) { return matmul(x[1], x[0]); });
}

INSTANTIATE_TEST_SUITE_P(Tiles, Operations, testing::Values(1, 16, 1472), testing::PrintToStringParamName());

}  // namespace
}  // namespace ipusim::test
