// How the vector unit loads and stores narrow formats, on every instruction set that the host has.

#include <cmath>

#include "tests/sim/units_fixture.hpp"

namespace ipusim::test::units {
namespace {

class VectorFormats : public Units {
 protected:
  static constexpr std::array types = {ElementType::bf16, ElementType::e4m3, ElementType::e5m2};

  /// It converts a row of area 1 into area 0.
  static VectorOperation move(ElementType from, ElementType to, uint32_t count, uint8_t flags = 0) {
    return {VectorOp::fmove, VectorForm::map, SliceAxis::rows, flags, 1, count, dense(0, 0, to), {dense(1, 0, from)}};
  }
};

TEST_F(VectorFormats, EveryTargetConvertsAsTheScalarRoutinesDo) {
  constexpr uint32_t count = 4096;
  for (const ElementType type : types) {
    const NumberFormat& format = format_of(type);
    const size_t size = format.bytes();
    for (uint32_t first = 0; first < 1U << format.bits; first += count) {
      for (uint32_t i = 0, bits = first; i < count; ++i, ++bits) std::memcpy(data<char>(1) + i * size, &bits, size);
      on_each_target([&] {
        run(move(type, ElementType::f32, count));
        for (uint32_t i = 0; i < count; ++i)
          ASSERT_EQ(data<uint32_t>(0)[i], std::bit_cast<uint32_t>(get(1, i, format)))
              << format.name << " " << first + i;
      });
    }
    // Rounding looks at a float's top 17 bits, and at whether any below them is set.
    for (uint32_t first = 0; first < 1U << 18; first += count) {
      for (uint32_t i = 0; i < count; ++i) data<uint32_t>(1)[i] = (first + i) / 2 << 15 | (i % 2) << random_() % 15;
      std::vector<char> expected(count * size);
      for (uint32_t i = 0; i < count; ++i) {
        const uint32_t bits = encode_float(format, data(1)[i]);
        std::memcpy(&expected[i * size], &bits, size);
      }
      on_each_target([&] {
        run(move(ElementType::f32, type, count));
        ASSERT_EQ(std::memcmp(expected.data(), data(0), expected.size()), 0) << format.name << " " << first;
      });
    }
  }
}

TEST_F(VectorFormats, SaturationClampsAndRaisesNoOverflow) {
  for (const ElementType type : types) {
    const NumberFormat& format = format_of(type);
    const auto largest = static_cast<float>(format.largest());
    std::ranges::copy(std::array{3.4e38F, -INFINITY, NAN, -1.5F}, data(1));
    EXPECT_EQ(fault_of(move(ElementType::f32, type, 4), float_overflow), FaultCause::float_exception);
    for (const uint8_t rounding : {uint8_t{0}, uint8_t{isa::stochastic}}) {
      run(move(ElementType::f32, type, 4, saturates | rounding), {0, 1}, all_float_exceptions);
      EXPECT_THAT((std::array{get(0, 0, format), get(0, 1, format), get(0, 2, format), get(0, 3, format)}),
                  testing::ElementsAre(largest, -largest, testing::IsNan(), -1.5));
    }
  }
}

TEST_F(VectorFormats, StoringAnInfinityIsInvalidOnlyWhereItBecomesANan) {
  data(1)[0] = INFINITY;
  EXPECT_EQ(fault_of(move(ElementType::f32, ElementType::e4m3, 1), float_invalid), FaultCause::float_exception);
  EXPECT_EQ(fault_of(move(ElementType::f32, ElementType::e5m2, 1), all_float_exceptions), std::nullopt);
}

TEST_F(VectorFormats, PackedInt4IsReadAtAnyStrideAndInAnySlice) {
  std::generate_n(data<uint32_t>(1), 4096, std::ref(random_));
  const auto between = [&](int32_t least, int32_t most) { return std::uniform_int_distribution(least, most)(random_); };
  for (int trial = 0; trial < 200; ++trial) {
    const int32_t rows = between(1, 5), columns = between(1, 300), row_stride = between(-301, 301);
    const auto column_stride = static_cast<int16_t>(trial % 4 < 2 ? 1 : between(-3, 3));
    const VectorOperation op{trial % 2 == 0 ? VectorOp::fmove : VectorOp::imove,
                             VectorForm::map,
                             static_cast<SliceAxis>(between(0, 1)),
                             0,
                             static_cast<uint32_t>(rows),
                             static_cast<uint32_t>(columns),
                             dense(0, columns),
                             {{area(1) + 8192, row_stride, column_stride, ElementType::i4}}};
    const auto cut = static_cast<uint32_t>(between(0, 4));
    run(op, {0, cut});
    run(op, {cut, ~0U});
    for (int32_t i = 0; i < rows * columns; ++i) {
      const int32_t place = 2 * 8192 + i / columns * row_stride + i % columns * column_stride;
      const int32_t nibble = data<uint8_t>(1)[place / 2] >> place % 2 * 4 & 15;
      ASSERT_EQ(data(0)[i], nibble < 8 ? nibble : nibble - 16) << "trial " << trial;
    }
  }
}

TEST_F(VectorFormats, PackedInt4StaysInMemoryAndIsNeverWritten) {
  VectorOperation op = move(ElementType::i4, ElementType::f32, 6);
  op.sources[0].address = memory_base + (68 << 10) - 3;
  EXPECT_EQ(fault_of(op), std::nullopt);
  op.columns = 7;
  EXPECT_EQ(fault_of(op), FaultCause::bad_load);
  EXPECT_EQ(fault_of(move(ElementType::f32, ElementType::i4, 2)), FaultCause::bad_operation);
}

TEST_F(VectorFormats, TheWidestOperandSetsTheLanesAndFp8HasThoseOfFloat16) {
  using enum ElementType;
  const auto lanes = [&](ElementType from, ElementType to) {
    return 800 / (run(move(from, to, 800)) - machine_.vector.start_issues);
  };
  EXPECT_EQ(lanes(bf16, f32), 2);
  EXPECT_EQ(lanes(bf16, bf16), 4);
  EXPECT_EQ(lanes(i4, f16), 4);
  EXPECT_EQ(lanes(e4m3, e5m2), 4);
}

}  // namespace
}  // namespace ipusim::test::units
