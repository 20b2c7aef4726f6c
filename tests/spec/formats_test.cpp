#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <set>
#include <string>

#include "spec/float_bits.hpp"
#include "spec/isa/matrix.hpp"

namespace ipusim::test {
namespace {

constexpr const NumberFormat& half = format_of(DataType::float16);

/// A real format that the table does not have.
constexpr NumberFormat real_format(int32_t exponent_bits, int32_t fraction_bits, bool has_infinity) {
  return {.kind = NumberKind::real,
          .bits = 1 + exponent_bits + fraction_bits,
          .exponent_bits = exponent_bits,
          .fraction_bits = fraction_bits,
          .type = tile_only,
          .has_infinity = has_infinity};
}

template <typename Number>
void expect_limits_of(DataType type) {
  using Limits = std::numeric_limits<Number>;
  const NumberFormat& format = format_of(type);
  SCOPED_TRACE(format.name);
  EXPECT_EQ(format.bytes(), sizeof(Number));
  EXPECT_EQ(format.largest(), static_cast<double>(Limits::max()));
  EXPECT_EQ(format.lowest(), static_cast<double>(Limits::lowest()));
  if constexpr (!Limits::is_integer) {
    EXPECT_EQ(format.epsilon(), Limits::epsilon());
    EXPECT_EQ(format.smallest_normal(), Limits::min());
  }
}

TEST(Formats, LimitsFollowFromTheRow) {
  expect_limits_of<float>(DataType::float32);
  expect_limits_of<double>(DataType::float64);
  expect_limits_of<int64_t>(DataType::int64);
  expect_limits_of<int32_t>(DataType::int32);
  expect_limits_of<int8_t>(DataType::int8);
  expect_limits_of<uint8_t>(DataType::uint8);
  expect_limits_of<bool>(DataType::boolean);
  EXPECT_EQ(half.largest(), 65504);
  EXPECT_EQ(real_format(5, 2, true).largest(), 57344);
  EXPECT_EQ(real_format(4, 3, false).largest(), 448);
}

TEST(Formats, StoredCodesKeepTheirMeaning) {
  uint8_t code = 0;
  for (const char* name : {"float32", "float16", "int32", "bool", "int8", "uint8", "int64", "float64", "bfloat16",
                           "float8_e4m3fn", "float8_e5m2", "int4"})
    EXPECT_STREQ(format_of(DataType{code++}).name, name);
  code = 0;
  for (const char* name :
       {"float32", "float16", "int32", "uint16", "uint8", "int8", "bfloat16", "float8_e4m3fn", "float8_e5m2", "int4"})
    EXPECT_STREQ(format_of(isa::ElementType{code++}).name, name);
  EXPECT_EQ(isa::find_matrix_form(DataType::float32, DataType::float32)->code, isa::MatrixPrecision{0});
  EXPECT_EQ(isa::find_matrix_form(DataType::float16, DataType::float32)->code, isa::MatrixPrecision{1});
  EXPECT_EQ(isa::find_matrix_form(DataType::float16, DataType::float16)->code, isa::MatrixPrecision{2});
  EXPECT_EQ(isa::find_matrix_form(DataType::float32, DataType::float16), nullptr);
}

TEST(Formats, RowsAgreeWithEachOther) {
  std::set<std::string> names;
  std::set<int32_t> onnx_codes;
  std::set<std::pair<uint8_t, int32_t>> dlpack_types;
  for (const NumberFormat* format : tensor_formats) {
    ASSERT_NE(format, nullptr) << "a value of DataType has no row";
    SCOPED_TRACE(format->name);
    EXPECT_TRUE(names.insert(format->name).second);
    EXPECT_TRUE(onnx_codes.insert(format->onnx_code).second);
    EXPECT_TRUE(dlpack_types.emplace(format->dlpack_code, format->bits).second);
    EXPECT_EQ(format->exponent_bits + format->fraction_bits, format->is_float() ? format->bits - 1 : 0);
    EXPECT_EQ(format->computed_as, format->is_float() ? DataType::float32 : DataType::int32);
    const NumberFormat& on_device = format_of(format->on_device);
    ASSERT_NE(on_device.element, host_only);
    EXPECT_EQ(format_of(on_device.element).bits, on_device.bits);
    EXPECT_EQ(on_device.kind, format->kind);
  }
  for (uint8_t code = 0; code < isa::matrix_form_count; ++code)
    EXPECT_EQ(isa::matrix_forms[code].code, isa::MatrixPrecision{code});
}

TEST(FloatBits, TheGeneralConversionIsFloat16sOnEveryPattern) {
  const NarrowFloatLayout layout(half);
  // Only float16's own routines keep a NaN's payload.
  const auto without_payload = [](float value) { return std::isnan(value) ? std::copysign(NAN, value) : value; };
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    ASSERT_EQ(std::bit_cast<uint32_t>(layout.decode(bits)),
              std::bit_cast<uint32_t>(without_payload(half_to_float(bits))))
        << bits;
  }
  // Rounding looks at a float's top 20 bits, and at whether any below them is set.
  for (uint32_t top = 0; top < 1U << 20; ++top) {
    for (const uint32_t low : {0U, 1U, 0x800U, 0xfffU}) {
      const auto value = std::bit_cast<float>(top << 12 | low);
      ASSERT_EQ(layout.encode(value), float_to_half(without_payload(value))) << value;
    }
  }
}

TEST(FloatBits, OtherLayoutsRoundToTheNearestEvenValue) {
  for (const NumberFormat& format : {real_format(8, 7, true), real_format(5, 2, true), real_format(4, 3, false)}) {
    SCOPED_TRACE(format.exponent_bits);
    // This is the definition of a finite value, continued beyond the largest one.
    const auto value_of = [&](uint32_t bits) {
      const auto exponent = static_cast<int32_t>(bits >> format.fraction_bits);
      const double fraction = bits % (1U << format.fraction_bits) * format.epsilon();
      return std::ldexp(exponent == 0 ? 2 * fraction : 1 + fraction, exponent - format.bias());
    };
    const uint32_t sign = 1U << (format.bits - 1);
    uint32_t bits = 0;
    for (; value_of(bits) <= format.largest(); ++bits) {
      const auto value = static_cast<float>(value_of(bits));
      ASSERT_EQ(decode_float(format, bits), value);
      ASSERT_EQ(decode_float(format, sign | bits), -value);
      ASSERT_EQ(encode_float(format, -value), sign | bits);
      const auto tie = static_cast<float>((value_of(bits) + value_of(bits + 1)) / 2);
      ASSERT_EQ(encode_float(format, std::nextafter(tie, 0.F)), bits);
      ASSERT_EQ(encode_float(format, tie), bits + bits % 2);
      ASSERT_EQ(encode_float(format, std::nextafter(tie, INFINITY)), bits + 1);
    }
    EXPECT_EQ(std::fpclassify(decode_float(format, bits)), format.has_infinity ? FP_INFINITE : FP_NAN);
    EXPECT_EQ(encode_float(format, INFINITY), bits);
    EXPECT_TRUE(std::isnan(decode_float(format, encode_float(format, NAN))));
  }
}

}  // namespace
}  // namespace ipusim::test
