// The vector and matrix units, on every instruction set that the host has.

#include <cmath>
#include <map>

#include "tests/sim/units_fixture.hpp"

namespace ipusim::test::units {
namespace {

TEST_F(Units, EveryVectorOperationGivesTheSameBitsOnEveryTarget) {
  for (uint32_t i = 0; i < 3 * 4096; ++i) {
    const std::array special = {0.F,    -0.F, INFINITY, -INFINITY, NAN,
                                1e-42F, 0.5F, -2.5F,    65520.F,   std::bit_cast<float>(uint32_t(random_()))};
    data(1)[i] = random_() % 3 == 0 ? special[random_() % special.size()] : uniform(-20, 20);
  }
  for (int trial = 0; trial < 3000; ++trial) {
    const auto op = static_cast<VectorOp>(trial % vector_op_count);
    if (op == VectorOp::random) continue;
    const auto columns = static_cast<int32_t>(1 + random_() % 300);
    const auto operand = [&](uint32_t index) {
      const ElementType natural = traits_of(op).float_sources() ? ElementType::f32 : ElementType::i32;
      const auto any = static_cast<ElementType>(random_() % element_type_count);
      return dense(index, columns, random_() % 4 == 0 && (index > 0 || any != ElementType::i4) ? any : natural);
    };
    const auto form = static_cast<VectorForm>(traits_of(op).reduces ? random_() % 3 : 0);
    const VectorOperation operation{op,
                                    form,
                                    SliceAxis::rows,
                                    0,
                                    5,
                                    static_cast<uint32_t>(columns),
                                    operand(0),
                                    {operand(1), operand(2), operand(3)}};
    std::vector<uint32_t> first;
    on_each_target([&] {
      std::fill_n(data<uint32_t>(0), 4096, 0);
      run(operation);
      const std::vector<uint32_t> result(data<uint32_t>(0), data<uint32_t>(0) + 4096);
      if (first.empty()) first = result;
      ASSERT_TRUE(result == first) << traits_of(op).name << " in trial " << trial;
    });
  }
}

TEST_F(Units, FunctionsAreWithinAFewUnitsInTheLastPlace) {
  const auto check = [&](VectorOp op, double (*exact)(double), const std::function<float()>& argument) {
    std::generate_n(data(1), 4096, argument);
    on_each_target([&] {
      run(VectorOperation{.op = op, .rows = 1, .columns = 4096, .result = dense(0, 0), .sources = {dense(1, 0)}});
      for (int i = 0; i < 4096; ++i)
        ASSERT_NEAR(data(0)[i] / exact(data(1)[i]), 1, 4e-7) << traits_of(op).name << " of " << data(1)[i];
    });
  };
  check(VectorOp::fexp, std::exp, [&] { return uniform(-87, 88); });
  check(VectorOp::flog, std::log, [&] { return std::exp(uniform(-100, 88)); });
  check(VectorOp::flog, std::log, [&] { return uniform(0.5, 2); });
  check(VectorOp::ftanh, std::tanh, [&] { return uniform(-1, 1) * std::exp(uniform(-8, 4)); });
  check(
      VectorOp::flogistic, [](double x) { return 1 / (1 + std::exp(-x)); }, [&] { return uniform(-87, 30); });
}

TEST_F(Units, TheLogisticFunctionSaturatesWithoutATrap) {
  std::ranges::copy(std::array{-INFINITY, -1e30F, -0.F, 1e30F, INFINITY, NAN}, data(1));
  run(
      VectorOperation{
          .op = VectorOp::flogistic, .rows = 1, .columns = 6, .result = dense(0, 0), .sources = {dense(1, 0)}},
      {0, 1}, all_float_exceptions);
  EXPECT_THAT(std::vector(data(0), data(0) + 6), testing::ElementsAre(0, 0, 0.5, 1, 1, testing::IsNan()));
}

TEST_F(Units, FunctionsAreQuickerOnlyWithTheirFlagAndHalvesThroughout) {
  const auto issues_of_a_group = [&](VectorOp op, uint8_t flags, ElementType source) {
    const VectorOperand result = dense(0, 0, ElementType::f16);
    const int64_t issues =
        run(VectorOperation{op, VectorForm::map, SliceAxis::rows, flags, 1, 2, result, {dense(1, 0, source)}});
    return issues - machine_.vector.start_issues;
  };
  for (const VectorOp op : {VectorOp::fexp, VectorOp::flog, VectorOp::ftanh, VectorOp::flogistic}) {
    EXPECT_EQ(issues_of_a_group(op, half_function, ElementType::f16), 2);
    EXPECT_EQ(issues_of_a_group(op, half_function, ElementType::f32), 4);
    EXPECT_EQ(issues_of_a_group(op, 0, ElementType::f16), 4);
  }
  EXPECT_EQ(issues_of_a_group(VectorOp::fsqrt, half_function, ElementType::f16), 4);
}

TEST_F(Units, ProductsAreFusedInAscendingDepth) {
  for (int trial = 0; trial < 90; ++trial) {
    const MatrixForm& form = matrix_forms[trial / 2 % basic_matrix_form_count];
    const NumberFormat& operands = format_of(form.operands);
    const NumberFormat& sums = format_of(form.sums);
    const uint32_t rows = 1 + random_() % 15;
    const uint32_t depth = 1 + random_() % 40;
    const uint32_t columns = 1 + random_() % 40;
    on_each_target([&] {
      for (uint32_t index = 0; index < 3; ++index) {
        for (uint32_t i = 0; i < 1600; ++i) set(index, i, index == 0 ? sums : operands, uniform(-1, 1));
      }
      std::vector<float> expected;
      for (uint32_t i = 0; i < rows * columns; ++i) {
        float sum = get(0, i, sums);
        for (uint32_t k = 0; k < depth; ++k) {
          sum = std::fma(get(1, i / columns * depth + k, operands), get(2, k * columns + i % columns, operands), sum);
        }
        expected.push_back(decode_float(sums, encode_float(sums, sum)));
      }
      const MatrixOperation operation{form.code, 1,       static_cast<SliceAxis>(trial % 2),
                                      0,         area(1), area(2),
                                      area(0),   rows,    columns,
                                      rows,      depth,   0,
                                      1,         depth,   0};
      run(operation, {0, 3});
      run(operation, {3, ~0U});
      for (uint32_t i = 0; i < rows * columns; ++i) ASSERT_EQ(get(0, i, sums), expected[i]) << "trial " << trial;
    });
  }
}

TEST_F(Units, APartialSumThatOverflowsInMemoryTraps) {
  // The first block's sum is 160,000, and the second takes it all away again.
  const NumberFormat& half = format_of(DataType::float16);
  for (uint32_t i = 0; i < 4 * 32; ++i) set(1, i, half, 100);
  for (uint32_t k = 0; k < 32; ++k) set(2, k, half, k < 16 ? 100 : -100);
  EXPECT_THROW(run(in_blocks(MatrixPrecision::f16, 32, 1), {0, 4}, float_overflow), sim::Trap);
  EXPECT_NO_THROW(run(in_blocks(MatrixPrecision::mixed, 32, 1), {0, 4}, float_overflow));
}

TEST_F(Units, EveryBlockOfWeightsCostsTheSameHoweverFull) {
  const auto blocks = [&](MatrixPrecision precision, uint32_t depth, uint32_t columns) {
    const auto issues = [&](const Extended& op) {
      return static_cast<double>(run(op) - machine_.matrix.launch_issues);
    };
    return issues(in_blocks(precision, depth, columns)) / issues(in_blocks(precision, 1, 1));
  };
  EXPECT_EQ(blocks(MatrixPrecision::f16, 16, 16), 1);
  EXPECT_EQ(blocks(MatrixPrecision::f16, 33, 17), 6);
  EXPECT_EQ(blocks(MatrixPrecision::mixed, 32, 17), 6);
  EXPECT_EQ(blocks(MatrixPrecision::f32, 17, 16), 6);
}

TEST_F(Units, MalformedExtensionsTrap) {
  const auto cause = [&](const std::function<void(Extended&)>& change) -> std::optional<FaultCause> {
    Extended op = in_blocks(MatrixPrecision::f32, 8, 8);
    change(op);
    return fault_of(op);
  };
  EXPECT_EQ(cause([](Extended& op) { op.groups = 2; }), std::nullopt);
  EXPECT_EQ(cause([](Extended& op) { op.method = matrix_method_count; }), FaultCause::bad_operation);
  EXPECT_EQ(cause([](Extended& op) { op.slice_axis = SliceAxis::columns; }), FaultCause::bad_operation);
  EXPECT_EQ(cause([](Extended& op) { op.taps = 0; }), FaultCause::bad_operation);
  for (uint32_t MatrixExtension::*count : {&Extended::plane_rows, &Extended::groups})
    EXPECT_EQ(cause([&](Extended& op) { op.*count = 0; }), FaultCause::bad_operation);
  EXPECT_EQ(cause([](Extended& op) { op.groups = op.columns = op.segment_depth = 1 << 24; }), FaultCause::bad_load);
  EXPECT_EQ(cause([](Extended& op) { op.groups = 2, op.group_stride = 1 << 20; }), FaultCause::bad_load);
  EXPECT_EQ(cause([](Extended& op) { op.taps = 2, op.tap_stride = 1 << 20; }), FaultCause::bad_load);
  EXPECT_EQ(cause([](Extended& op) { op.plane_rows = 3, op.plane_stride = 1 << 20; }), FaultCause::bad_load);
  // The second group's C is the start of A.
  EXPECT_EQ(cause([](Extended& op) { op.groups = 2, op.c = area(1) - 128; }), FaultCause::bad_operation);
}

TEST_F(Units, StochasticRoundingIsUnbiased) {
  for (const NumberFormat* format : tensor_formats) {
    if (!format->is_narrow_float()) continue;
    const auto step = static_cast<float>(format->epsilon());
    std::fill_n(data(1), 4096, 1 + step / 4);
    run(VectorOperation{.op = VectorOp::fmove,
                        .flags = isa::stochastic,
                        .rows = 1,
                        .columns = 4096,
                        .result = dense(0, 0, format->element),
                        .sources = {dense(1, 0)}});
    std::map<float, int> counts;
    for (uint32_t i = 0; i < 4096; ++i) ++counts[get(0, i, *format)];
    EXPECT_EQ(counts[1] + counts[1 + step], 4096) << format->name;
    EXPECT_NEAR(counts[1 + step], 1024, 100) << format->name;
  }
}

TEST_F(Units, OverflowTrapsWhereTheStoredResultStopsBeingFinite) {
  for (const NumberFormat* format : tensor_formats) {
    if (!format->is_narrow_float()) continue;
    const auto store = [&](float value) {
      data(1)[0] = value;
      run(VectorOperation{.op = VectorOp::fmove,
                          .rows = 1,
                          .columns = 1,
                          .result = dense(0, 0, format->element),
                          .sources = {dense(1, 0)}},
          {0, 1}, float_overflow);
      return get(0, 0, *format);
    };
    const auto tie = static_cast<float>(format->largest() + std::ldexp(format->epsilon(), format->max_exponent() - 1));
    EXPECT_EQ(store(std::nextafter(tie, 0.F)), format->largest()) << format->name;
    EXPECT_THROW(store(std::nextafter(tie, INFINITY)), sim::Trap) << format->name;
  }
}

TEST_F(Units, CodesThatNameNoFormatTrap) {
  const auto product = [&](uint8_t code) {
    run(MatrixOperation{MatrixPrecision{code}, 0, {}, 0, area(1), area(2), area(0), 1, 1, 1, 1, 0, 1, 2, 0});
  };
  EXPECT_NO_THROW(product(matrix_form_count - 1));
  EXPECT_THROW(product(matrix_form_count), sim::Trap);
  EXPECT_THROW(product(0xff), sim::Trap);
  const auto move = [&](uint8_t code) {
    run(VectorOperation{.rows = 1, .columns = 1, .result = dense(0, 0), .sources = {dense(1, 0, ElementType{code})}});
  };
  EXPECT_NO_THROW(move(element_type_count - 1));
  EXPECT_THROW(move(element_type_count), sim::Trap);
}

TEST_F(Units, CostsFollowTheMachine) {
  const VectorOperation sum{
      .op = VectorOp::fadd, .rows = 1, .columns = 1000, .result = dense(0, 0), .sources = {dense(1, 0), dense(2, 0)}};
  EXPECT_EQ(run(sum), machine_.vector.start_issues + 500);
  machine_.vector.bytes_per_issue = 32;
  EXPECT_EQ(run(sum), machine_.vector.start_issues + 125);

  const auto product = [&](uint32_t rows) {
    return run(MatrixOperation{{}, 0, {}, 0, area(1), area(2), area(0), rows, 32, rows, 32, 0, 1, 32, 0});
  };
  EXPECT_EQ(product(20) - product(10), 10 * 32 * 32 / machine_.matrix.macs_f32);
}

TEST_F(Units, OperationsThatLeaveMemoryTrap) {
  EXPECT_THROW(
      run(VectorOperation{
          .op = VectorOp::fneg, .rows = 100, .columns = 1000, .result = dense(0, 0), .sources = {dense(1, 1000)}}),
      sim::Trap);
  EXPECT_THROW(
      run(VectorOperation{
          .op = VectorOp::fneg, .rows = 100, .columns = 1, .result = dense(0, -1000), .sources = {dense(1, 0)}}),
      sim::Trap);
  EXPECT_THROW(run(MatrixOperation{{}, 0, {}, 0, area(1), 0, area(0), 1, 1, 1, 1, 0, 1, 1, 0}), sim::Trap);
}

}  // namespace
}  // namespace ipusim::test::units
