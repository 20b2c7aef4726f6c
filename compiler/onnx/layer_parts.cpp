#include "compiler/onnx/layer_parts.hpp"

#include "compiler/onnx/unrounded.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/byte_products.hpp"
#include "compiler/ops/math.hpp"

namespace ipusim::compiler {
namespace {

Tensor as_scalar_if_single(Tensor x) { return x && x.elements() == 1 ? reshape(x, {}) : x; }

}  // namespace

Tensor with_row_bias(Tensor x, Tensor bias) {
  if (!bias) return x;
  if (!is_float(x.dtype()) || !is_float(bias.dtype()) || bias.shape() != Shape{extent_of(x, -1)})
    throw InputError("a bias of {} does not fit the rows of {}", to_string(bias.type()), to_string(x.type()));
  if (const Tensor sums = unrounded_product(x)) return cast(sums + widened(bias), x.dtype());
  return x + cast(bias, x.dtype());
}

Tensor rotated_pairs(Tensor x, Tensor cos, Tensor sin, int64_t pairs, bool interleaved) {
  const int64_t size = 2 * pairs;
  const Tensor wide = cast(x, DataType::float32);
  const Tensor a = interleaved ? slice(wide, 3, 0, size, 2) : slice(wide, 3, 0, pairs);
  const Tensor b = interleaved ? slice(wide, 3, 1, size, 2) : slice(wide, 3, pairs, size);
  cos = broadcast_to(unsqueeze(cast(cos, DataType::float32), {1}), a.shape());
  sin = broadcast_to(unsqueeze(cast(sin, DataType::float32), {1}), a.shape());
  const Tensor turned =
      stacked({cast(cos * a - sin * b, x.dtype()), cast(sin * a + cos * b, x.dtype())}, interleaved ? 4 : 3);
  return concat({reshape(turned, joined({part_of(x.shape(), 0, 3), {size}})), slice(x, 3, size, max_elements)}, 3);
}

Tensor rounded_to_bytes(Tensor steps, Tensor zero_point) {
  const DataType type = zero_point.dtype();
  if (type != DataType::int8 && type != DataType::uint8)
    throw InputError("quantised values must be int8 or uint8, not {}", name_of(type));
  const Tensor whole = apply(ScalarOp::round, {steps}) + cast(zero_point, DataType::float32);
  return cast(clamp(whole, lowest_value(type), highest_value(type)), type);
}

Tensor scaled_byte_product(Tensor codes, Tensor scale, Tensor zero_point, const Call& call, const ScaledInput& second) {
  for (const Tensor part : {scale, zero_point}) {
    if (part && part.elements() != 1 && extent_of(part, -1) != 1)
      throw InputError("a scale or zero point for each column of the first operand is not supported");
  }
  const Tensor weights = call[second.codes];
  const auto by_column = [&](Tensor part) {
    if (part && part.rank() > 1 && extent_of(part, -2) != 1)
      throw InputError("a scale or zero point for each row of the second operand is not supported");
    return as_scalar_if_single(part);
  };
  const Tensor sums = byte_matmul({codes, as_scalar_if_single(zero_point)},
                                  {weights, by_column(optional_input(call, second.zero_point))});
  const Tensor scales = as_scalar_if_single(scale) * by_column(call.floats(second.scale));
  return cast(sums, DataType::float32) * broadcast_to(scales, sums.shape());
}

Tensor scaled_byte_product(const Call& call, const ScaledInput& first, const ScaledInput& second) {
  return scaled_byte_product(call[first.codes], call.floats(first.scale), optional_input(call, first.zero_point), call,
                             second);
}

}  // namespace ipusim::compiler
