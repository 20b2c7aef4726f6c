#include "compiler/onnx/rules.hpp"
#include "compiler/onnx/window.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/byte_products.hpp"
#include "compiler/ops/math.hpp"

namespace ipusim::compiler {
namespace {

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

/// A scale or zero point for all of input 0, for each position of an axis, or for each block along it.
Tensor parameter(const Call& call, Tensor given) {
  const int64_t axis = call.integer("axis", 1);
  const int64_t block = call.integer("block_size", 0);
  const Tensor x = call[0];
  if (block <= 0 || given.elements() == 1) return broadcast_to(lined_up(given, axis, x.rank()), x.shape());
  const int64_t extent = extent_of(x, axis);
  const int64_t size = std::clamp<int64_t>(extent, 1, block);
  if (given.rank() != x.rank() || extent_of(given, axis) != ceil_div(extent, size))
    throw InputError("{} is not {} in blocks of {}", to_string(given.shape()), to_string(x.shape()), block);
  return broadcast_to(slice(stretched(given, axis, size), axis, 0, extent), x.shape());
}

Tensor quantize(const Call& call) {
  call.ignore({"saturate"});
  const DataType type = call.type("output_dtype", DataType::uint8);
  const DataType precision = call.type("precision", is_float(call[1].dtype()) ? call[1].dtype() : DataType::float32);
  const Tensor steps = cast(call[0], precision) / parameter(call, cast(call[1], precision));
  return quantized(as_float(steps), parameter(call, call.has(2) ? call[2] : call.graph().filled({type, {}}, 0)));
}

Tensor dequantize(const Call& call) {
  const Tensor steps = call.has(2) ? as_float(call[0]) - parameter(call, as_float(call[2])) : as_float(call[0]);
  return cast(steps * parameter(call, call.floats(1)), call.type("output_dtype", call[1].dtype()));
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

Tensor centred(const Call& call, size_t input, size_t zero_point, int64_t axis) {
  const Tensor x = call[input];
  byte_type(x.dtype());
  if (!call.has(zero_point)) return as_float(x);
  byte_type(call[zero_point].dtype());
  return as_float(x) - broadcast_to(along(call[zero_point], axis, x.rank()), x.shape());
}

Tensor convolve(const Call& call, Tensor x, Tensor weights) {
  return byte_convolution(x, weights, Window(call, space_of(weights)).sliding(), call.integer("group", 1));
}

/// The QLinear operators take each operand with its scale and zero point, and then those of the result.
Tensor requantized(const Call& call, Tensor sums, int64_t first_axis, int64_t second_axis) {
  const Tensor first = along(call[1], first_axis, sums.rank());
  const Tensor scale = first * along(call[4], second_axis, sums.rank()) / reshape(call.floats(6), {});
  return quantized(as_float(sums) * broadcast_to(scale, sums.shape()), reshape(call[7], {}));
}

Tensor quantized_convolution(const Call& call) {
  const Tensor x = centred(call, 0, 2, 1);
  const Tensor sums = convolve(call, x, centred(call, 3, 5, 0));
  return requantized(call, call.has(8) ? sums + lined_up(call[8], 1, sums.rank()) : sums, 0, 1);
}

}  // namespace

std::vector<Rule> quantization_rules() {
  using C = const Call&;
  return {
      {"ConvInteger", [](C c) { return convolve(c, centred(c, 0, 2, 1), centred(c, 1, 3, 0)); }},
      {"DequantizeLinear", dequantize},
      {"DynamicQuantizeLinear", quantize_dynamically},
      {"MatMulInteger", [](C c) { return byte_matmul(centred(c, 0, 2, -2), centred(c, 1, 3, -1)); }},
      {"QLinearConv", quantized_convolution},
      {"QLinearMatMul",
       [](C c) { return requantized(c, byte_matmul(centred(c, 0, 2, -2), centred(c, 3, 5, -1)), -2, -1); }},
      {"QuantizeLinear", quantize},
  };
}

}  // namespace ipusim::compiler
