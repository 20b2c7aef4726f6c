// Products and gathers of bfloat16, fp8 and quantised operands, on machines with and without their matrix rates. Codes
// are whole numbers and scales are powers of two, so every plan must give exactly the plain definition's result.

#include <fmt/core.h>

#include <cmath>

#include "compiler/graph/placement.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/byte_products.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/quantized.hpp"
#include "tests/support/listed_plans.hpp"

namespace ipusim::test {
namespace {

using enum DataType;

Machine tight_machine(bool has_rates) {
  std::vector<std::string> settings = {"chip.tiles=11", "tile.memory=64 KiB"};
  for (const char* format : {"bf16", "fp8", "int8", "int4"})
    settings.push_back(fmt::format("matrix.macs_{}={}", format, has_rates ? 128 : 0));
  return machine_named("small", settings);
}

/// A random quantised tensor, and the numbers that it stands for.
struct CodedWeights {
  /// `feature_axis` is the one along which the scales vary even if there are no groups.
  CodedWeights(Random& random, const Shape& shape, int64_t summed_axis, int64_t feature_axis)
      : type(random.among({int8, int8, uint8, int4, int4, int4, float8_e4m3})),
        axis(summed_axis),
        extent(shape[axis]),
        group(random.among({0, 0, 1, 6, 32, 32})) {
    const bool shifted = type == uint8 || (!is_float(type) && random.between(0, 2) == 0);
    const DataType stored = type == int4 ? int8 : type;
    const int64_t limit = type == int4 || is_float(type) ? 8 : 128;
    const int64_t least = type == uint8 ? 0 : -limit;
    codes = random.tensor({stored, shape}, least, least + 2 * limit - 1);
    Shape groups = group > 0 ? shape : Shape(shape.size(), 1);
    groups[axis] = group > 0 ? ceil_div(extent, group) : 1;
    groups[feature_axis] = random.among({int64_t{1}, shape[feature_axis], shape[feature_axis]});
    scales = tabulate({random.among({float32, float16}), groups}, [&](const Shape&) {
      return random.among({0.25, -0.5, 1.0, 2.0});
    });
    if (shifted) zero_points = random.tensor({stored, groups}, least, least + 2 * limit - 1);
    values = tabulate({float32, shape}, [&](const Shape& index) {
      Shape place = index;
      place[axis] /= std::max<int64_t>(group, 1);
      for (size_t i = 0; i < place.size(); ++i) place[i] = groups[i] == 1 ? 0 : place[i];
      return (at(codes, index) - (zero_points ? at(*zero_points, place) : 0)) * at(scales, place);
    });
  }

  [[nodiscard]] Tensor in(Graph& graph, DataType as) const {
    Quantized parts{.codes = graph.constant(type == int4 ? packed_int4(codes, axis) : codes, "codes"),
                    .scales = graph.constant(scales, "scales"),
                    .zero_points = zero_points ? graph.constant(*zero_points, "zero points") : Tensor(),
                    .axis = axis,
                    .group = group,
                    .packed = type == int4};
    // The code that fills the last byte of an odd extent would need a scale of its own.
    if (parts.packed && group == 1 && extent % 2 != 0) {
      parts.codes = graph.constant(codes, "unpacked codes");
      parts.packed = false;
    }
    return slice(dequantized(parts, as), axis, 0, extent);
  }

  DataType type;
  int64_t axis, extent, group;
  HostTensor codes, scales, values;
  std::optional<HostTensor> zero_points;
};

/// `b` is [depth, columns], or the transpose of that.
HostTensor product_of_matrices(const HostTensor& a, const HostTensor& b, bool transposed, DataType type = float32) {
  const std::vector<double> left = a.reals();
  const std::vector<double> right = b.reals();
  const int64_t depth = a.shape()[1];
  const int64_t columns = b.shape()[transposed ? 0 : 1];
  return tabulate({type, {a.shape()[0], columns}}, [&](const Shape& i) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += left[i[0] * depth + k] * right[transposed ? i[1] * depth + k : k * columns + i[1]];
    return sum;
  });
}

HostTensor padded_convolution(const HostTensor& image, const HostTensor& filters, int64_t groups, const Shape& shape) {
  const std::vector<double> pixels = image.reals();
  const std::vector<double> weights = filters.reals();
  const int64_t channels = filters.shape()[1];
  const int64_t taps = filters.shape()[2];
  const int64_t side = image.shape()[2];
  return tabulate({float32, shape}, [&](const Shape& i) {
    double sum = 0;
    for (int64_t term = 0; term < channels * taps * taps; ++term) {
      const int64_t channel = i[1] / (shape[1] / groups) * channels + term / taps / taps;
      const int64_t y = i[2] + term / taps % taps - 1;
      const int64_t x = i[3] + term % taps - 1;
      if (y >= 0 && y < side && x >= 0 && x < side)
        sum += pixels[(channel * side + y) * side + x] * weights[i[1] * channels * taps * taps + term];
    }
    return sum;
  });
}

const WindowGeometry with_border{{1, 1}, {1, 1}, {1, 1}, {1, 1}};

using NarrowProducts = ListedPlans;

TEST_F(NarrowProducts, MatmulsWithQuantisedWeightsAreExact) {
  Random random(1);
  for (int trial = 0; trial < 90; ++trial) {
    const int64_t depth = random.among({1, 7, 64, 75, 192, 500});
    const int64_t rows = random.among({1, 3, 40});
    const int64_t columns = random.between(1, std::min<int64_t>(60'000 / depth, 200));
    const bool transposed = random.between(0, 1) == 1;
    const CodedWeights weights(random, transposed ? Shape{columns, depth} : Shape{depth, columns}, transposed ? 1 : 0,
                               transposed ? 0 : 1);
    const HostTensor x = random.tensor({random.among({float32, float16, bfloat16}), {rows, depth}}, -1, 1);
    const HostTensors outputs = run(tight_machine(trial % 2 == 1), {x}, [&](const Tensors& in) {
      const Tensor w = weights.in(in[0].graph(), in[0].dtype());
      return Tensors{matmul_sums(in[0], transposed ? transpose(w, {1, 0}) : w)};
    });
    ASSERT_TRUE(matches(outputs[0], product_of_matrices(x, weights.values, transposed))) << trial << last_plan;
  }
  for (const char* phrase : {"weights from int4", "weights from int8", "weights from uint8", "by int4", "by int8",
                             "input from bfloat16", "a pass of", "transposed"})
    EXPECT_THAT(plans, Says(phrase));
}

TEST_F(NarrowProducts, ConvolutionsWithQuantisedWeightsAreExact) {
  Random random(2);
  for (int trial = 0; trial < 40; ++trial) {
    const int64_t groups = random.among({1, 1, 3});
    const int64_t channels = random.among({1, 3, 32, 44, 64});
    const int64_t taps = random.between(1, 3);
    const CodedWeights weights(random, {groups * random.between(1, 12), channels, taps, taps}, 1, 0);
    const HostTensor image = random.tensor({random.among({float32, float16}), {1, groups * channels, 7, 7}}, -1, 1);
    const HostTensors outputs = run(tight_machine(trial % 2 == 1), {image}, [&](const Tensors& in) {
      return Tensors{convolution_sums(in[0], weights.in(in[0].graph(), in[0].dtype()), with_border, groups)};
    });
    ASSERT_TRUE(matches(outputs[0], padded_convolution(image, weights.values, groups, outputs[0].shape())))
        << trial << last_plan;
  }
}

TEST_F(NarrowProducts, ATableThatIsGatheredMultipliedAndReadWholeGivesTheSameNumbers) {
  Random random(3);
  for (int trial = 0; trial < 20; ++trial) {
    const int64_t width = random.among({5, 64, 70});
    const CodedWeights table(random, {90, width}, 1, 0);
    const HostTensor ids = random.tensor({int32, {4}}, 0, 89);
    const HostTensors outputs = run(tight_machine(false), {ids}, [&](const Tensors& in) {
      const Tensor w = table.in(in[0].graph(), float32);
      const Tensor rows = gather(w, in[0], 0, {.tied = trial % 2 == 0});
      return Tensors{rows, matmul(clamp(apply(ScalarOp::round, {rows}), -1, 1), transpose(w, {1, 0})), w};
    });
    const auto picked = [&](const Shape& i) { return at(table.values, {ids.integer(i[0]), i[1]}); };
    const auto signs = [&](const Shape& i) { return std::clamp(std::nearbyint(picked(i)), -1.0, 1.0); };
    ASSERT_TRUE(matches(outputs[0], tabulate({float32, {4, width}}, picked))) << trial << last_plan;
    ASSERT_TRUE(matches(outputs[1], product_of_matrices(tabulate({float32, {4, width}}, signs), table.values, true)));
    ASSERT_TRUE(matches(outputs[2], table.values)) << trial << last_plan;
  }
}

TEST_F(NarrowProducts, Bfloat16KeepsItsRangeWithAndWithoutItsRate) {
  Random random(4);
  const HostTensor a = tabulate({bfloat16, {9, 70}}, [&](const Shape&) { return random.among({0x1p60, -0x3p59}); });
  const HostTensor b = tabulate({bfloat16, {70, 33}}, [&](const Shape&) { return random.among({0x1p-70, 0x5p-70}); });
  for (const bool has_rate : {false, true}) {
    const HostTensors outputs = run(tight_machine(has_rate), {a}, [&](const Tensors& in) {
      return Tensors{matmul_sums(in[0], in[0].graph().constant(b, "b"))};
    });
    EXPECT_TRUE(matches(outputs[0], product_of_matrices(a, b, false)));
    EXPECT_THAT(last_plan, Says("loaded bfloat16"));
    EXPECT_THAT(last_plan, Says(has_rate ? "bfloat16 with float32 sums" : "converts its weights from bfloat16"));
  }
}

TEST_F(NarrowProducts, Fp8ScalesAreAppliedBeforeFloat16SumsCanOverflow) {
  Random random(5);
  const HostTensor image = random.tensor({float16, {1, 40, 6, 6}}, -1, 1);
  const HostTensor filters = random.tensor({float32, {18, 40, 3, 3}}, -1, 1);
  const HostTensor codes =
      tabulate({float8_e5m2, filters.shape()}, [&](const Shape& i) { return 4096 * at(filters, i); });
  for (const bool has_rate : {false, true}) {
    const HostTensors outputs = run(tight_machine(has_rate), {image}, [&](const Tensors& in) {
      Graph& graph = in[0].graph();
      const Directed halves(graph, &Directives::half_partials, true);
      const Tensor scale = graph.filled({float32, {}}, 0x1p-8);
      const Tensor x = dequantized({saturated_cast(in[0], float8_e4m3, scale), scale}, float16);
      const Tensor w = dequantized({graph.constant(codes, "codes"), graph.filled({float32, {}}, 0x1p-12)}, float16);
      return Tensors{convolution_sums(x, w, with_border, 1)};
    });
    EXPECT_TRUE(matches(outputs[0], padded_convolution(image, filters, 1, outputs[0].shape()))) << last_plan;
    EXPECT_THAT(last_plan, Says(has_rate ? "float8_e4m3fn by float8_e5m2 with float16 sums"
                                         : "float16 with float16 sums, converts its input from float8_e4m3fn"));
  }
}

TEST_F(NarrowProducts, Int8CodesDoNotOverflowFloat16Sums) {
  const HostTensor x = HostTensor::filled({float16, {20, 64}}, 32);
  for (const bool has_rate : {false, true}) {
    const HostTensors outputs = run(tight_machine(has_rate), {x}, [&](const Tensors& in) {
      Graph& graph = in[0].graph();
      const Directed halves(graph, &Directives::half_partials, true);
      const Quantized parts{graph.constant(HostTensor::filled({int8, {64, 24}}, -128), "codes"),
                            graph.constant(HostTensor::filled({float32, {24}}, 0x1p-9), "scales")};
      return Tensors{matmul(in[0], dequantized(parts, float16))};
    });
    EXPECT_TRUE(matches(outputs[0], HostTensor::filled({float16, {20, 24}}, -512)));
    EXPECT_THAT(last_plan, Says("with float16 sums"));
  }
}

TEST_F(NarrowProducts, ASaturatedCastClampsOnTheDeviceAndOnTheHost) {
  const HostTensor x = floats({5}, {1e9, -HUGE_VAL, 896, 3, -0.5});
  const HostTensors outputs = run(tight_machine(false), {x}, [&](const Tensors& in) {
    const Tensor scale = in[0].graph().filled({float32, {}}, 2);
    return Tensors{widened(saturated_cast(in[0], float8_e4m3, scale)),
                   widened(saturated_cast(in[0].graph().constant(x), float8_e4m3, scale))};
  });
  for (const HostTensor& output : outputs) EXPECT_TRUE(matches(output, floats({5}, {448, -448, 448, 1.5, -0.25})));
}

TEST_F(NarrowProducts, ProductsOfBytesAreExactBeyondFloat32sWholeNumbers) {
  Random random(6);
  for (const int64_t depth : {300, 1536, 1543}) {
    const HostTensor a = random.tensor({uint8, {3, depth}}, 250, 255);
    const HostTensor b = random.tensor({int8, {depth, 10}}, -128, -120);
    const HostTensors outputs =
        run(tight_machine(false), {a, HostTensor::filled({uint8, {}}, 1)}, [&](const Tensors& in) {
          return Tensors{byte_matmul({in[0], in[1]}, {in[0].graph().constant(b, "b"), {}})};
        });
    const HostTensor centred = tabulate({float32, a.shape()}, [&](const Shape& i) { return at(a, i) - 1; });
    EXPECT_TRUE(matches(outputs[0], product_of_matrices(centred, b, false, int32))) << depth;
  }
}

TEST_F(NarrowProducts, LayersShareTheirCodeAndKeepOnlyCodesAndScales) {
  constexpr int64_t width = 128;
  constexpr int layers = 12;
  Random random(7);
  const HostTensor x = random.tensor({float32, {2, width}}, -1, 1);
  const HostTensor scales = HostTensor::filled({float16, {width / 32, width}}, 0.5);
  HostTensors codes;
  HostTensor expected = x;
  for (int layer = 0; layer < layers; ++layer) {
    const HostTensor sums =
        product_of_matrices(expected, codes.emplace_back(random.tensor({int8, {width, width}}, -8, 7)), false);
    expected = tabulate(x.type(), [&](const Shape& i) { return std::clamp(std::floor(at(sums, i) / 2), -2.0, 2.0); });
  }
  // The weights would take 768 KiB as float32, and the machine has 256.
  const Machine machine = machine_named("small", {"chip.tiles=8", "tile.memory=32 KiB"});
  const HostTensors outputs = run(machine, {x}, [&](const Tensors& in) {
    Graph& graph = in[0].graph();
    Tensor y = in[0];
    for (int layer = 0; layer < layers; ++layer) {
      const Quantized parts{.codes = graph.constant(packed_int4(codes[layer], 0), fmt::format("codes {}", layer)),
                            .scales = graph.constant(scales, fmt::format("scales {}", layer)),
                            .group = 32,
                            .packed = true};
      y = clamp(apply(ScalarOp::floor, {matmul(y, dequantized(parts, float32))}), -2, 2);
    }
    return Tensors{y};
  });
  EXPECT_TRUE(matches(outputs[0], expected));
  EXPECT_THAT(last_plan, Says("invoke"));
}

TEST_F(NarrowProducts, PartsThatDoNotFitTogetherAreRefused) {
  Graph graph;
  graph.program("main", [&] {
    const Tensor codes = graph.filled({int8, {64, 3}}, 1);
    const auto message = [&](const Quantized& parts) { return error_of([&] { dequantized(parts, float32); }); };
    EXPECT_THAT(message({graph.filled({int32, {4}}, 1)}), Says("must be int8, uint8 or fp8, not int32"));
    EXPECT_THAT(message({codes, codes}), Says("scales must be floats"));
    EXPECT_THAT(message({.codes = codes, .scales = graph.filled({float32, {3, 3}}, 1), .group = 32}), Says("3x3"));
  });
  EXPECT_THAT(error_of([] { packed_int4(HostTensor::filled({int8, {2}}, 8), 0); }), Says("8 does not fit in int4"));
}

}  // namespace
}  // namespace ipusim::test
