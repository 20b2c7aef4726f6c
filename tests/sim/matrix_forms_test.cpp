// Every form of the matrix unit against docs/tile.md's definition of a product.

#include <cmath>
#include <map>

#include "tests/sim/units_fixture.hpp"

namespace ipusim::test::units {
namespace {

/// C, A, B and the scales are in the areas 0 to 3.
class MatrixForms : public Units {
 protected:
  uint32_t up_to(uint32_t most) { return static_cast<uint32_t>(1 + random_() % most); }

  /// Floats are from -1 to 1, and integers have all their range.
  void fill(uint32_t index, const NumberFormat& format) {
    for (uint32_t i = 0; i < 4096; ++i) {
      if (format.is_float()) {
        set(index, i, format, uniform(-1, 1));
      } else {
        data<uint8_t>(index)[i] = random_();
      }
    }
  }

  /// The weight in row `k` of all the groups' Bs, as the unit multiplies by it.
  float weight(const Extended& op, uint32_t k, uint32_t column) {
    const DataType type = form_of(op.precision).weights;
    float value = 0;
    if (type == DataType::int4) {
      const uint8_t byte = data<uint8_t>(2)[k / 2 * op.columns + column];
      const int32_t nibble = k % 2 == 0 ? byte % 16 : byte / 16;
      value = static_cast<float>(nibble < 8 ? nibble : nibble - 16);
    } else if (type == DataType::int8) {
      value = data<int8_t>(2)[k * op.columns + column];
    } else {
      value = get(2, k * op.columns + column, format_of(type));
    }
    value = std::ldexp(value, op.exponent);
    if (op.has_weight_scales == 0) return value;
    const uint32_t rows_of_a_run = (op.segment_depth + op.channels - 1) / op.channels;
    const uint32_t row = k / op.segment_depth * rows_of_a_run + k % op.segment_depth / op.channels;
    return value * get(3, row * op.columns + column, format_of(op.type));
  }

  /// One element of C, on the blocks of a Mk2.
  float defined_sum(const Extended& op, uint32_t group, uint32_t row, uint32_t column) {
    const NumberFormat& operands = format_of(form_of(op.precision).operands);
    const NumberFormat& sums = format_of(form_of(op.precision).sums);
    const bool few = op.method == MatrixMethod::few_channels;
    const uint32_t taps = few ? 4 : 1;
    const uint32_t channels = !few ? 256 / operands.bits : operands.bits == 8 ? 8 : 4;
    const uint32_t depth = op.segments * op.taps * op.segment_depth, in_plane = row % op.plane_rows;
    const uint32_t start = group * op.group_stride + row / op.plane_rows * op.plane_stride +
                           in_plane / op.line_rows * op.line_stride + in_plane % op.line_rows * op.row_stride;
    // The key is a block's place in the order, and the value has its pairs of factors.
    std::map<std::array<uint32_t, 3>, std::vector<std::pair<float, float>>> blocks;
    for (uint32_t k = 0; k < depth; ++k) {
      const uint32_t i = k % op.segment_depth, t = k / op.segment_depth % op.taps, s = k / op.segment_depth / op.taps;
      blocks[{s, t / taps, i / channels}].emplace_back(
          get(1, start + s * op.segment_stride + t * op.tap_stride + i, operands),
          weight(op, group * depth + k, column));
    }
    float sum = op.accumulate != 0 ? get(0, (group * op.rows + row) * op.columns + column, sums) : 0;
    for (const auto& [order, factors] : blocks) {
      for (const auto& [a, b] : factors) sum = std::fma(a, b, sum);
      sum = decode_float(sums, encode_float(sums, sum));
    }
    return sum;
  }

  Extended random_product(const MatrixForm& form) {
    const uint8_t method = up_to(2) == 1 ? MatrixMethod::blocked : MatrixMethod::few_channels;
    uint32_t channels = up_to(up_to(3) == 1 ? 44 : 6);
    if (form.weights == DataType::int4) channels += channels % 2;
    Extended op{{form.code, static_cast<uint8_t>(up_to(2) - 1), SliceAxis::rows, method, area(1), area(2), area(0),
                 up_to(15), up_to(20), up_to(4), up_to(40), up_to(90), up_to(2), channels, up_to(90)},
                {.plane_rows = up_to(9),
                 .plane_stride = up_to(150),
                 .taps = up_to(channels > 6 ? 1 : 6),
                 .tap_stride = up_to(2) * channels,
                 .groups = up_to(2),
                 .group_stride = up_to(300)},
                {area(3), up_to(20), std::array{ElementType::f32, ElementType::f16, ElementType::bf16}[random_() % 3]}};
    if (form.takes_scale()) {
      op.exponent = up_to(3) == 1 ? 0 : static_cast<int32_t>(up_to(12)) - 10;
      op.has_weight_scales = random_() % 2;
    }
    return op;
  }
};

TEST_F(MatrixForms, SumsAreScaledAndThenRoundedAfterEachBlockOfWeights) {
  for (int trial = 0; trial < 20 * matrix_form_count; ++trial) {
    const MatrixForm& form = matrix_forms[trial % matrix_form_count];
    const Extended op = random_product(form);
    fill(0, format_of(form.sums));
    fill(1, format_of(form.operands));
    fill(2, format_of(form.weights));
    fill(3, format_of(op.type));
    // The element after C must stay as it is.
    const uint32_t count = op.groups * op.rows * op.columns;
    std::vector<float> expected(count + 1, get(0, count, format_of(form.sums)));
    for (uint32_t i = 0; i < count; ++i)
      expected[i] = defined_sum(op, i / op.columns / op.rows, i / op.columns % op.rows, i % op.columns);
    const std::vector<float> before(data(0), data(0) + 4096);
    on_each_target([&] {
      std::ranges::copy(before, data(0));
      run(op, {0, 3});
      run(op, {3, ~0U});
      for (uint32_t i = 0; i <= count; ++i)
        ASSERT_EQ(get(0, i, format_of(form.sums)), expected[i]) << "trial " << trial;
    });
  }
}

TEST_F(MatrixForms, TheExponentKeepsLargeProductsWithinFloat16) {
  const NumberFormat& e4m3 = format_of(DataType::float8_e4m3);
  for (uint32_t i = 0; i < 4 * 64; ++i) set(1, i, e4m3, 448), set(2, i, e4m3, 448);
  Extended op = in_blocks(MatrixPrecision::e4m3, 64, 1);
  EXPECT_EQ(fault_of(op, float_overflow), FaultCause::float_exception);
  op.exponent = -12;
  EXPECT_EQ(fault_of(op, float_overflow), std::nullopt);
  EXPECT_EQ(get(0, 0, format_of(DataType::float16)), 448 * 448 * 64 / 4096);
}

TEST_F(MatrixForms, AFormThatTheMachineLacksIsAFault) {
  for (const char* name : {"mk2", "c600"}) {
    machine_ = load_machine(name);
    for (const MatrixForm& form : matrix_forms) {
      const bool fp8 = format_of(form.operands).bits == 8;
      const bool present = is_basic(form.code) || (fp8 && machine_.name == "c600");
      EXPECT_EQ(fault_of(in_blocks(form.code, 2, 2)),
                present ? std::nullopt : std::optional(FaultCause::bad_operation));
    }
  }
}

TEST_F(MatrixForms, CostsFollowTheFormats) {
  using enum MatrixPrecision;
  const auto for_a_row = [&](MatrixPrecision precision) {
    return (run(in_blocks(precision, 64, 32), {0, 4}) - run(in_blocks(precision, 64, 32), {0, 2})) / 2;
  };
  EXPECT_EQ(for_a_row(bf16), 64 * 32 / 32);
  EXPECT_EQ(for_a_row(e5m2_e4m3), 64 * 32 / 128);
  EXPECT_EQ(for_a_row(e4m3_mixed), 64 * 32 / 64);
  EXPECT_EQ(for_a_row(f32_i4), 64 * 32 / 32);
  EXPECT_EQ(run(in_blocks(e4m3, 32, 16)), run(in_blocks(f16, 16, 16)));

  // Each worker now loads a byte in an issue slot.
  machine_.tile.workers = machine_.matrix.weight_bytes_per_cycle = 1;
  machine_.matrix.macs_int8 = machine_.matrix.macs_int4 = machine_.matrix.macs_f16;
  Extended op = in_blocks(f16_i4, 16, 16);
  const int64_t unscaled = run(op);
  EXPECT_EQ(run(in_blocks(f16, 16, 16)) - unscaled, 512 - 128);
  EXPECT_EQ(run(in_blocks(f16_i8, 16, 16)) - unscaled, 256 - 128);
  op.has_weight_scales = 1;
  static_cast<WeightScales&>(op) = {area(3), 32, ElementType::f16};
  EXPECT_EQ(run(op) - unscaled, 32);
}

TEST_F(MatrixForms, MalformedScalesAndPackingAreFaults) {
  const auto cause = [&](const std::function<void(Extended&)>& change) {
    Extended op = in_blocks(MatrixPrecision::f16_i4, 8, 8);
    op.has_weight_scales = 1;
    static_cast<WeightScales&>(op) = {area(3), 4, ElementType::f16};
    change(op);
    return fault_of(op);
  };
  constexpr FaultCause bad = FaultCause::bad_operation;
  constexpr uint32_t end = memory_base + (68 << 10);
  EXPECT_EQ(cause([](Extended& op) { op.exponent = -max_matrix_exponent; }), std::nullopt);
  EXPECT_EQ(cause([](Extended& op) { op.exponent = max_matrix_exponent + 1; }), bad);
  EXPECT_EQ(cause([](Extended& op) { op.precision = MatrixPrecision::f16; }), bad);
  EXPECT_EQ(
      cause([](Extended& op) { op.precision = MatrixPrecision::bf16, op.has_weight_scales = 0, op.exponent = 1; }),
      bad);
  EXPECT_EQ(cause([](Extended& op) { op.segment_depth = 7; }), bad);
  EXPECT_EQ(cause([](Extended& op) { op.channels = 0; }), bad);
  EXPECT_EQ(cause([](Extended& op) { op.type = ElementType::i32; }), bad);
  EXPECT_EQ(cause([](Extended& op) { op.type = ElementType{element_type_count}; }), bad);
  EXPECT_EQ(cause([](Extended& op) { op.address += 1; }), bad);
  EXPECT_EQ(cause([](Extended& op) { op.address = op.c; }), bad);
  // The weights and the scales each take 32 bytes.
  EXPECT_EQ(cause([](Extended& op) { op.address = op.b = end - 32; }), std::nullopt);
  EXPECT_EQ(cause([](Extended& op) { op.address = end - 30; }), FaultCause::bad_load);
  EXPECT_EQ(cause([](Extended& op) { op.b = end - 31; }), FaultCause::bad_load);
}

}  // namespace
}  // namespace ipusim::test::units
