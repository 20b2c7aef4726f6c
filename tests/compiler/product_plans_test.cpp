// How products are cut between tiles and laid out for their users. Operands are small whole numbers, so every plan must
// give exactly the plain definition's result.

#include <fmt/core.h>

#include <sstream>

#include "compiler/ops/attention.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/products.hpp"
#include "compiler/plan/layout.hpp"
#include "tests/support/listed_plans.hpp"

namespace ipusim::test {
namespace {

class ProductPlans : public ListedPlans {
 protected:
  /// The listing's lines for one kind of operation.
  [[nodiscard]] std::vector<std::string> lines_of(std::string_view kind) const {
    std::vector<std::string> lines;
    std::istringstream text(last_plan);
    for (std::string line; std::getline(text, line);) {
      if (line.find(fmt::format("= {}:", kind)) != std::string::npos) lines.push_back(line);
    }
    return lines;
  }
};

HostTensor plain_matmul(const HostTensor& a, const HostTensor& b) {
  const std::vector<double> left = a.reals();
  const std::vector<double> right = b.reals();
  const int64_t depth = a.type().shape[1];
  const int64_t columns = b.type().shape[1];
  return tabulate({a.type().type, {a.type().shape[0], columns}}, [&](const Shape& i) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k) sum += left[i[0] * depth + k] * right[k * columns + i[1]];
    return sum;
  });
}

TEST_F(ProductPlans, MatmulsOfAnyShapeAreRightWhenMemoryIsShort) {
  const Machine machine = machine_named("small", {"chip.tiles=13", "tile.memory=64 KiB"});
  Random random(1);
  for (int trial = 0; trial < 40; ++trial) {
    const DataType type = random.among({DataType::float32, DataType::float16});
    const int64_t most = 100'000 / size_of(type);
    const int64_t depth = random.among({3, 50, 170, 600});
    const int64_t rows = random.between(1, random.among({int64_t{4}, std::min<int64_t>(most / depth, 250)}));
    const int64_t columns = random.between(1, std::min(most / depth, most / rows));
    const HostTensor a = random.tensor({type, {rows, depth}}, -1, 1);
    const HostTensor b = random.tensor({type, {depth, std::min<int64_t>(columns, 500)}}, -1, 1);
    const bool is_weight = random.between(0, 1) == 1;
    const HostTensors outputs = run(machine, is_weight ? HostTensors{a} : HostTensors{a, b}, [&](const Tensors& x) {
      return Tensors{matmul(x[0], is_weight ? x[0].graph().constant(b, "b") : x[1], type)};
    });
    EXPECT_TRUE(matches(outputs[0], plain_matmul(a, b))) << last_plan;
  }
  EXPECT_THAT(plans, Says("a pass of", "transposed", "folds axes 0"));
}

TEST_F(ProductPlans, ConvolutionsOfAnyShapeAreRightWhenMemoryIsShort) {
  const Machine machine = machine_named("small", {"chip.tiles=7", "tile.memory=64 KiB"});
  Random random(2);
  for (int trial = 0; trial < 24; ++trial) {
    const int64_t groups = random.among({1, 1, 2, 12});
    const int64_t channels = groups == 12 ? 1 : random.among({3, 20, 40});
    const int64_t features = groups == 12 ? 1 : random.between(1, 20);
    const int64_t batch = random.between(1, 3);
    const int64_t side =
        std::lround(std::sqrt(30'000.0 / static_cast<double>(batch * groups * std::max(channels, features))));
    const int64_t taps = random.between(1, 3);
    const int64_t stride = random.between(1, 2);
    const int64_t border = random.between(0, 1);
    const HostTensor image = random.tensor({DataType::float32, {batch, groups * channels, side, side}});
    const HostTensor filters = random.tensor({DataType::float32, {groups * features, channels, taps, taps}});
    const HostTensors outputs = run(machine, {image}, [&](const Tensors& x) {
      const WindowGeometry geometry{{stride, stride}, {1, 1}, {border, border}, {border, border}};
      return Tensors{convolution(x[0], x[0].graph().constant(filters, "filters"), geometry, groups)};
    });
    const std::vector<double> pixels = image.reals();
    const std::vector<double> weights = filters.reals();
    const HostTensor expected = tabulate(outputs[0].type(), [&](const Shape& i) {
      double sum = 0;
      for (int64_t term = 0; term < channels * taps * taps; ++term) {
        const int64_t channel = i[1] / features * channels + term / taps / taps;
        const int64_t y = i[2] * stride + term / taps % taps - border;
        const int64_t x = i[3] * stride + term % taps - border;
        if (y < 0 || y >= side || x < 0 || x >= side) continue;
        sum += pixels[((i[0] * groups * channels + channel) * side + y) * side + x] *
               weights[i[1] * channels * taps * taps + term];
      }
      return sum;
    });
    EXPECT_TRUE(matches(outputs[0], expected)) << last_plan;
  }
  EXPECT_THAT(plans, Says("a pass of"));
}

TEST_F(ProductPlans, EachPartOfConcatenatedWeightsIsLaidOutForTheProduct) {
  Random random(3);
  const HostTensor x = random.tensor({DataType::float32, {1, 8}});
  const HostTensors parts = {random.tensor({DataType::float32, {1000, 8}}),
                             random.tensor({DataType::float32, {3096, 8}})};
  const HostTensors outputs = run(load_machine("small"), {x}, [&](const Tensors& inputs) {
    Graph& graph = inputs[0].graph();
    const Tensor weights = concat({graph.constant(parts[0], "first"), graph.constant(parts[1], "second")}, 0);
    return Tensors{matmul(inputs[0], transpose(weights, {1, 0}))};
  });
  const HostTensor whole = tabulate({DataType::float32, {8, 4096}}, [&](const Shape& i) {
    return i[1] < 1000 ? at(parts[0], {i[1], i[0]}) : at(parts[1], {i[1] - 1000, i[0]});
  });
  EXPECT_TRUE(matches(outputs[0], plain_matmul(x, whole)));
  // Only the box that has rows of both parts is not one run of memory.
  EXPECT_THAT(lines_of("contraction").at(0), testing::ContainsRegex("reads node [0-9]+ (in place|as 1 copy)"));
}

TEST_F(ProductPlans, AttentionKeepsItsScoresOnTheirTiles) {
  Random random(4);
  const Shape shape = {2, 4, 96, 32};
  run(load_machine("small"), {random.fractions(shape), random.fractions(shape), random.fractions(shape)},
      [](const Tensors& x) { return Tensors{dot_product_attention(x[0], x[1], x[2], 0.25, {}, false)}; });
  ASSERT_GE(lines_of("contraction").size(), 2) << last_plan;
  EXPECT_THAT(lines_of("contraction")[1], testing::ContainsRegex("sums, reads s[0-9]+ in place"));
  for (const char* kind : {"elementwise", "reduce"}) {
    for (const std::string& line : lines_of(kind)) {
      if (line.find("96x96 in blocks") == std::string::npos) continue;
      EXPECT_THAT(line, testing::ContainsRegex("(tiles|scratch|axes 3), reads s[0-9]+ in place"));
    }
  }
}

TEST_F(ProductPlans, AResultTakesThePlaceOfAnOperandOnlyIfNothingElseNeedsThat) {
  Random random(5);
  const HostTensor a = random.tensor({DataType::float32, {96, 96}});
  const HostTensor square = plain_matmul(a, a);
  const auto check = [&](const std::function<Tensors(Tensor)>& rest, bool overwrites,
                         const std::function<double(const Shape&)>& element) {
    const HostTensors outputs =
        run(load_machine("small"), {a}, [&](const Tensors& x) { return rest(matmul(x[0], x[0])); });
    EXPECT_TRUE(matches(outputs[0], tabulate(a.type(), element))) << last_plan;
    EXPECT_EQ(count_of(" over ", lines_of("elementwise").at(0)), overwrites ? 1 : 0) << last_plan;
    if (outputs.size() > 1) {
      EXPECT_TRUE(matches(outputs[1], square));
    }
  };
  const auto formula = [](auto y) { return (y + 1) * (y - 2) + y; };
  const auto of_square = [&](const Shape& i) { return formula(at(square, i)); };
  check([&](Tensor y) { return Tensors{formula(y)}; }, true, of_square);
  check([&](Tensor y) { return Tensors{formula(y), y}; }, false, of_square);
}

TEST_F(ProductPlans, WideSumsAreRoundedASliceAtATimeIfTheyDoNotFitWhole) {
  // The sums would take 96 KiB of each tile, and their rounded values 48 more.
  const Machine machine = machine_named("small", {"chip.tiles=8", "tile.memory=128 KiB"});
  Random random(8);
  const HostTensor a = random.tensor({DataType::float16, {1023, 16}});
  const HostTensor b = random.tensor({DataType::float16, {16, 192}});
  const HostTensors outputs =
      run(machine, {a}, [&](const Tensors& x) { return Tensors{matmul(x[0], x[0].graph().constant(b, "b")) + 1}; });
  const HostTensor sums = plain_matmul(a, b);
  EXPECT_TRUE(matches(outputs[0], tabulate(sums.type(), [&](const Shape& i) { return at(sums, i) + 1; })));
  EXPECT_GT(lines_of("elementwise").size(), 2) << last_plan;
}

TEST(Sweeps, MoreTilesMemoryOrExchangeWidthNeverCostMuchMore) {
  Random random(6);
  const HostTensors weights = {random.fractions({96, 320}), random.fractions({320, 96})};
  const HostTensors inputs = {random.fractions({200, 96})};
  const Formula layer = [&](const Tensors& x) {
    Graph& graph = x[0].graph();
    const Tensor hidden = gelu(matmul(x[0], graph.constant(weights[0], "up")));
    return Tensors{softmax(x[0] + matmul(hidden, graph.constant(weights[1], "down")), {1})};
  };
  const auto sweep = [&](const std::string& key, std::initializer_list<const char*> values) {
    int64_t least = std::numeric_limits<int32_t>::max();
    for (const char* value : values) {
      const int64_t cycles =
          run_formula(machine_named("small", {key + "=" + value}), inputs, layer).counters.total().value;
      EXPECT_LE(cycles, least * 102 / 100) << key << " = " << value;
      least = std::min(least, cycles);
    }
  };
  sweep("chip.tiles", {"8", "11", "12", "13", "16", "23", "24", "37", "64"});
  sweep("tile.memory", {"80 KiB", "96 KiB", "128 KiB", "256 KiB", "624 KiB"});
  sweep("exchange.bytes_per_cycle", {"2", "4", "6", "8", "16", "32"});
}

TEST(Layouts, EvenBlocksAreWithinTheirCellsAndNoLargerThanOuterOnes) {
  Random random(7);
  for (int trial = 0; trial < 300; ++trial) {
    const Shape shape = {random.between(1, 9), random.between(1, 60), random.between(1, 200)};
    const int64_t cells = random.between(1, 400);
    const Shape blocks = even_blocks(shape, {0, 1, 2}, cells, 1);
    EXPECT_LE(Layout::blocked(shape, blocks, {}).cells(), cells);
    EXPECT_LE(element_count(blocks) * 100, element_count(outer_blocks(shape, {0, 1, 2}, cells)) * 103);
  }
}

}  // namespace
}  // namespace ipusim::test
