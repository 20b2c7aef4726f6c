#pragma once

/// @file
/// The number formats, one row each. Sizes, limits, conversions and names elsewhere all follow from the rows.
/// Tile code includes this file too, so it may use nothing from the standard library but stdint.h.

#include <stdint.h>

namespace ipusim {

/// The format of a tensor's elements. The values are stored in executables.
enum class DataType : uint8_t {
  float32,
  float16,
  int32,
  boolean,
  int8,
  uint8,
  int64,
  float64,
  bfloat16,
  float8_e4m3,
  float8_e5m2,
  int4
};

namespace isa {
/// The format of an operand of a tile instruction. A bool is a u8 that holds 0 or 1. Elements of i4 are packed two
/// to a byte, the first in the low bits, and the units can only read them.
enum class ElementType : uint8_t { f32, f16, i32, u16, u8, i8, bf16, e4m3, e5m2, i4 };
}  // namespace isa

/// Marks a format that only tile instructions use, and no tensor.
constexpr DataType tile_only{0xff};
/// Marks a format that exists only on the host.
constexpr isa::ElementType host_only{0xff};

/// How the bits of a number format are interpreted.
enum class NumberKind : uint8_t { real, signed_integer, unsigned_integer, boolean };

/// Returns 2 to the power `exponent`, which must be in the range of a normal double.
constexpr double power_of_two(int32_t exponent) {
  constexpr int32_t double_bias = 1023;
  constexpr int32_t double_fraction_bits = 52;
  return __builtin_bit_cast(double, static_cast<uint64_t>(exponent + double_bias) << double_fraction_bits);
}

/// The layout, limits and names of one number format. `format_of` returns them.
struct NumberFormat {
  /// The name in messages and in Python. NumPy with ml_dtypes, and PyTorch, call the format by the same name.
  const char* name;
  /// The name in options and tables, such as "fp16".
  const char* short_name;
  NumberKind kind;
  int32_t bits;
  /// A real is laid out as in IEEE 754: a sign, a biased exponent and a fraction. Both are zero for other kinds.
  int32_t exponent_bits;
  int32_t fraction_bits;
  DataType type;
  /// The format's code in tile instructions.
  isa::ElementType element;
  /// The format that stands for this one in tile memory.
  DataType on_device;
  /// The format that a tile widens this one to for arithmetic.
  DataType computed_as;
  /// The value of ONNX's TensorProto.DataType.
  int32_t onnx_code;
  /// The type in the header of a .npy file, without the byte order. One that starts with V says only
  /// how many bytes an element has, so formats may share it.
  const char* npy_code;
  /// The value of DLPack's DLDataTypeCode, by which arrays pass to and from Python.
  uint8_t dlpack_code;
  /// If false, a real's highest exponent holds ordinary numbers, and only the pattern of all ones is a NaN.
  bool has_infinity = kind == NumberKind::real;

  /// The size of an element in a tensor. An int4 has a byte to itself there, and is in its low bits.
  [[nodiscard]] constexpr int32_t bytes() const { return (bits + 7) >> 3; }
  /// Whether the units read several elements from one byte.
  [[nodiscard]] constexpr bool is_packed() const { return bits < 8; }
  [[nodiscard]] constexpr bool is_float() const { return kind == NumberKind::real; }
  [[nodiscard]] constexpr bool is_signed() const { return is_float() || kind == NumberKind::signed_integer; }
  /// Whether it is a real that is widened for arithmetic, so that storing a result rounds it.
  [[nodiscard]] constexpr bool is_narrow_float() const { return is_float() && bits < 32; }

  /// What is added to a real's exponent to store it.
  [[nodiscard]] constexpr int32_t bias() const { return (1 << (exponent_bits - 1)) - 1; }
  /// The exponent of a real's largest finite value.
  [[nodiscard]] constexpr int32_t max_exponent() const { return has_infinity ? bias() : bias() + 1; }
  /// The distance from 1 to the next value.
  [[nodiscard]] constexpr double epsilon() const { return power_of_two(-fraction_bits); }
  /// The smallest positive real that has full precision.
  [[nodiscard]] constexpr double smallest_normal() const { return power_of_two(1 - bias()); }

  /// The largest finite value. That of int64 is rounded up to a double.
  [[nodiscard]] constexpr double largest() const {
    if (is_float()) return (2 - (has_infinity ? 1 : 2) * epsilon()) * power_of_two(max_exponent());
    return kind == NumberKind::boolean ? 1 : power_of_two(is_signed() ? bits - 1 : bits) - 1;
  }
  /// The lowest finite value.
  [[nodiscard]] constexpr double lowest() const {
    if (is_float()) return -largest();
    return is_signed() ? -power_of_two(bits - 1) : 0;
  }
};

namespace format_table {

using enum NumberKind;
using D = DataType;
using E = isa::ElementType;

// clang-format off
inline constexpr NumberFormat rows[] = {
  // Under "bits" are those of the whole, the exponent and the fraction. The codes are ONNX's, .npy's and DLPack's.
  // name           short   kind              bits        type            element    on_device       computed_as codes
  {"float32",       "fp32", real,             32,  8, 23, D::float32,     E::f32,    D::float32,     D::float32,  1, "f4",  2},
  {"float16",       "fp16", real,             16,  5, 10, D::float16,     E::f16,    D::float16,     D::float32, 10, "f2",  2},
  {"int32",         "i32",  signed_integer,   32,  0,  0, D::int32,       E::i32,    D::int32,       D::int32,    6, "i4",  0},
  {"bool",          "bool", boolean,           8,  0,  0, D::boolean,     E::u8,     D::boolean,     D::int32,    9, "b1",  6},
  {"int8",          "i8",   signed_integer,    8,  0,  0, D::int8,        E::i8,     D::int8,        D::int32,    3, "i1",  0},
  {"uint8",         "u8",   unsigned_integer,  8,  0,  0, D::uint8,       E::u8,     D::uint8,       D::int32,    2, "u1",  1},
  {"int64",         "i64",  signed_integer,   64,  0,  0, D::int64,       host_only, D::int32,       D::int32,    7, "i8",  0},
  {"float64",       "fp64", real,             64, 11, 52, D::float64,     host_only, D::float32,     D::float32, 11, "f8",  2},
  {"uint16",        "u16",  unsigned_integer, 16,  0,  0, tile_only,      E::u16,    tile_only,      D::int32,    4, "u2",  1},
  {"bfloat16",      "bf16", real,             16,  8,  7, D::bfloat16,    E::bf16,   D::bfloat16,    D::float32, 16, "V2",  4},
  {"float8_e4m3fn", "e4m3", real,              8,  4,  3, D::float8_e4m3, E::e4m3,   D::float8_e4m3, D::float32, 17, "V1", 10, false},
  {"float8_e5m2",   "e5m2", real,              8,  5,  2, D::float8_e5m2, E::e5m2,   D::float8_e5m2, D::float32, 19, "f1", 12},
  {"int4",          "i4",   signed_integer,    4,  0,  0, D::int4,        E::i4,     D::int8,        D::int32,   22, "V1",  0},
};
// clang-format on

/// The rows by the value of one of the two enumerations.
struct Index {
  const NumberFormat* formats[sizeof(rows) / sizeof(rows[0])] = {};
  uint8_t count = 0;
};

/// Where two rows have the same code, as bool and uint8 do in instructions, the code means the later one.
template <typename Code>
constexpr Index index_by(Code NumberFormat::*column, Code none) {
  Index index;
  for (const NumberFormat& row : rows) {
    if (row.*column == none) continue;
    const auto code = static_cast<uint8_t>(row.*column);
    index.formats[code] = &row;
    if (code >= index.count) index.count = code + 1;
  }
  return index;
}

inline constexpr Index by_type = index_by(&NumberFormat::type, tile_only);
inline constexpr Index by_element = index_by(&NumberFormat::element, host_only);

/// A range of rows for a loop.
struct Range {
  const Index& index;
  [[nodiscard]] constexpr const NumberFormat* const* begin() const { return index.formats; }
  [[nodiscard]] constexpr const NumberFormat* const* end() const { return index.formats + index.count; }
};

}  // namespace format_table

constexpr uint8_t data_type_count = format_table::by_type.count;
/// Pointers to the formats that a tensor can have, in the order of DataType.
inline constexpr format_table::Range tensor_formats{format_table::by_type};

/// Returns the format of a type, which must be one of the enumerators. Check a value from a file against
/// `data_type_count` first.
constexpr const NumberFormat& format_of(DataType type) {
  return *format_table::by_type.formats[static_cast<uint8_t>(type)];
}
/// Returns the bytes that one element takes in a tensor.
constexpr int64_t size_of(DataType type) { return format_of(type).bytes(); }
constexpr bool is_float(DataType type) { return format_of(type).is_float(); }
/// Returns whether the type is a float of fewer than 32 bits.
constexpr bool is_narrow_float(DataType type) { return format_of(type).is_narrow_float(); }
/// Returns the type that stands for `type` on the device. Tensors of int64, float64 and int4 exist only on the host.
constexpr DataType narrowed(DataType type) { return format_of(type).on_device; }
/// The type in which a tile does arithmetic on it.
constexpr DataType computed_as(DataType type) { return format_of(type).computed_as; }

namespace isa {

constexpr uint8_t element_type_count = format_table::by_element.count;

/// Returns the format of a type, which must be one of the enumerators. Check a value from tile memory against
/// `element_type_count` first.
constexpr const NumberFormat& format_of(ElementType type) {
  return *format_table::by_element.formats[static_cast<uint8_t>(type)];
}
constexpr int32_t size_of(ElementType type) { return format_of(type).bytes(); }
constexpr bool is_float(ElementType type) { return format_of(type).is_float(); }
/// How many of the bytes that the vector unit handles in an issue slot are taken by one contiguous element. No float
/// lane is narrower than float16's.
constexpr int32_t lane_bytes_of(ElementType type) { return is_float(type) && size_of(type) < 2 ? 2 : size_of(type); }

}  // namespace isa

}  // namespace ipusim
