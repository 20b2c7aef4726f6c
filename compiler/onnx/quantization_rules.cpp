#include "compiler/onnx/nibbles.hpp"
#include "compiler/onnx/rules.hpp"
#include "compiler/onnx/window.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/byte_products.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/quantized.hpp"

namespace ipusim::compiler {
namespace {

/// Unsigned 4-bit integers less this are signed ones.
constexpr double nibble_offset = 8;

Tensor as_float(Tensor x) { return cast(x, DataType::float32); }

DataType byte_type(DataType type) {
  if (type != DataType::int8 && type != DataType::uint8)
    throw InputError("quantised values must be int8 or uint8, not {}", name_of(type));
  return type;
}

/// Rounds halves to even, and saturates.
Tensor quantized(Tensor steps, Tensor zero_point) {
  const DataType type = byte_type(zero_point.dtype());
  const Tensor whole = apply(ScalarOp::round, {steps}) + as_float(zero_point);
  return cast(clamp(whole, lowest_value(type), highest_value(type)), type);
}

/// A scale or zero point for all of input 0, for each position of an axis, or for each block along it. It broadcasts to
/// the input, except along an axis of blocks.
Tensor lined_up_parameter(const Call& call, Tensor given) {
  const int64_t axis = call.integer("axis", 1);
  const int64_t block = call.integer("block_size", 0);
  const Tensor x = call[0];
  if (block <= 0 || given.elements() == 1) return lined_up(given, axis, x.rank());
  if (given.rank() != x.rank() || extent_of(given, axis) != ceil_div(extent_of(x, axis), block))
    throw InputError("{} is not {} in blocks of {}", to_string(given.shape()), to_string(x.shape()), block);
  return given;
}

/// The same, with an element for each of the input's.
Tensor parameter(const Call& call, Tensor given) {
  given = lined_up_parameter(call, given);
  if (const int64_t block = call.integer("block_size", 0); block > 0 && given.elements() > 1) {
    const int64_t axis = call.integer("axis", 1);
    const int64_t extent = extent_of(call[0], axis);
    given = slice(stretched(given, axis, std::clamp<int64_t>(extent, 1, block)), axis, 0, extent);
  }
  return broadcast_to(given, call[0].shape());
}

/// The 4-bit integers that QuantizeLinear gives, if it gives any.
Nibbles nibbles_made(const Call& call) {
  return call.has(2) ? call.narrow_integers().kind_of(call[2]) : nibbles_of(call.integer("output_dtype", 0));
}

Tensor quantize(const Call& call) {
  const bool saturates = call.flag("saturate", true);
  const Nibbles nibbles = nibbles_made(call);
  call.ignore({"output_dtype"});
  const DataType type = call.has(2)                ? call[2].dtype()
                        : nibbles != Nibbles::none ? byte_type_of(nibbles)
                                                   : call.type("output_dtype", DataType::uint8);
  const DataType precision = call.type("precision", is_float(call[1].dtype()) ? call[1].dtype() : DataType::float32);
  const Tensor steps = as_float(cast(call[0], precision) / parameter(call, cast(call[1], precision)));
  const Tensor zero_point = parameter(call, call.has(2) ? call[2] : call.graph().filled({type, {}}, 0));
  if (is_float(type) && size_of(type) == 1) {
    const Tensor shifted = call.has(2) ? steps + as_float(zero_point) : steps;
    return saturates ? saturated_cast(shifted, type) : cast(shifted, type);
  }
  const Tensor bytes = quantized(steps, zero_point);
  if (nibbles == Nibbles::none) return bytes;
  const double lowest = nibbles == Nibbles::int4 ? -nibble_offset : 0;
  return call.narrow_integers().note(clamp(bytes, lowest, lowest + 2 * nibble_offset - 1), nibbles);
}

/// The axis that a product is likely to sum over, if the weights' scales are not in blocks: the first that they do not
/// vary along. Without such a hint, it is that of MatMul's weights for a matrix, and otherwise that of Conv's.
int64_t summed_axis(const Call& call) {
  if (call[0].rank() < 2) return 0;
  if (call[1].elements() == 1) return call[0].rank() == 2 ? 0 : 1;
  return checked_axis(call.integer("axis", 1), call[0].rank()) == 0 ? 1 : 0;
}

Tensor dequantize(const Call& call) {
  const Tensor x = call[0];
  const Tensor scales = is_float(call[1].dtype()) ? call[1] : call.floats(1);
  const DataType type = call.type("output_dtype", scales.dtype());
  // Biases and other short lists are worked out at once, so that rules can know their values.
  if (size_of(x.dtype()) > 1 || x.dtype() == DataType::boolean || x.elements() == 0 ||
      (x.rank() < 2 && x.node().known)) {
    const Tensor steps = call.has(2) ? as_float(x) - parameter(call, as_float(call[2])) : as_float(x);
    return cast(steps * parameter(call, as_float(scales)), type);
  }
  Quantized parts{x, lined_up_parameter(call, scales), call.has(2) ? lined_up_parameter(call, call[2]) : Tensor()};
  parts.group = scales.elements() > 1 ? std::max<int64_t>(call.integer("block_size", 0), 0) : 0;
  parts.axis = parts.group > 0 ? call.integer("axis", 1) : summed_axis(call);
  const Nibbles nibbles = call.narrow_integers().kind_of(x);
  if (nibbles == Nibbles::none || !x.node().known || parts.group % 2 != 0) return dequantized(parts, type);
  parts.codes = call.narrow_integers().packed(x, parts.axis);
  parts.packed = true;
  if (nibbles == Nibbles::uint4) {
    const Tensor unsigned_points = parts.zero_points ? parts.zero_points : call.graph().filled({x.dtype(), {}}, 0);
    parts.zero_points = cast(unsigned_points, DataType::int8) - nibble_offset;
  }
  return slice(dequantized(parts, type), parts.axis, 0, extent_of(x, parts.axis));
}

Tensors quantize_dynamically(const Call& call) {
  const Tensor x = call.floats(0);
  const auto extreme = [&](ScalarOp op) { return apply(op, {reshape(reduce(x, op, all_axes(x.rank())), {}), 0}); };
  const Tensor least = extreme(ScalarOp::min);
  const Tensor range = extreme(ScalarOp::max) - least;
  const Tensor scale = select(equal(range, 0), 1, range / 255);
  const Tensor zero_point = quantized(-least / scale, call.graph().filled({DataType::uint8, {}}, 0));
  return {quantized(x / scale, zero_point), scale, zero_point};
}

/// A list of scales or zero points is along `axis` of a tensor with `rank` axes. Anything else broadcasts as it is.
Tensor along(Tensor given, int64_t axis, size_t rank) {
  return as_float(given.rank() <= 1 ? lined_up(given, axis, rank) : given);
}

Bytes bytes_of(const Call& call, size_t input, size_t zero_point, int64_t axis) {
  const Tensor x = call[input];
  if (!call.has(zero_point)) return {x};
  const Tensor given = call[zero_point];
  return {x, given.rank() <= 1 ? lined_up(given, axis, x.rank()) : given};
}

Tensor convolve(const Call& call, const Bytes& x, const Bytes& weights) {
  return byte_convolution(x, weights, Window(call, space_of(weights.codes)).sliding(), call.integer("group", 1));
}

/// The QLinear operators take each operand with its scale and zero point, and then those of the result.
Tensor requantized(const Call& call, Tensor sums, int64_t first_axis, int64_t second_axis) {
  const Tensor first = along(call[1], first_axis, sums.rank());
  const Tensor scale = first * along(call[4], second_axis, sums.rank()) / reshape(call.floats(6), {});
  return quantized(as_float(sums) * broadcast_to(scale, sums.shape()), reshape(call[7], {}));
}

Tensor quantized_convolution(const Call& call) {
  const Bytes x = bytes_of(call, 0, 2, 1);
  const Tensor sums = convolve(call, x, bytes_of(call, 3, 5, 0));
  return requantized(call, call.has(8) ? sums + lined_up(call[8], 1, sums.rank()) : sums, 0, 1);
}

}  // namespace

std::vector<Rule> quantization_rules() {
  using C = const Call&;
  return {
      {"ConvInteger", [](C c) { return convolve(c, bytes_of(c, 0, 2, 1), bytes_of(c, 1, 3, 0)); }},
      {"DequantizeLinear", dequantize},
      {"DynamicQuantizeLinear", quantize_dynamically},
      {"MatMulInteger", [](C c) { return byte_matmul(bytes_of(c, 0, 2, -2), bytes_of(c, 1, 3, -1)); }},
      {"QLinearConv", quantized_convolution},
      {"QLinearMatMul",
       [](C c) { return requantized(c, byte_matmul(bytes_of(c, 0, 2, -2), bytes_of(c, 3, 5, -1)), -2, -1); }},
      {"QuantizeLinear", quantize},
      {"com.microsoft.DequantizeLinear", dequantize},
      {"com.microsoft.QuantizeLinear", quantize},
  };
}

}  // namespace ipusim::compiler
