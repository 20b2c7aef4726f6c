#pragma once

// Steps that several operators' rules share.

#include "compiler/onnx/call.hpp"

namespace ipusim::compiler {

/// Adds an optional list to each row of `x`. If `x` is a product of narrow floats, it is rounded only afterwards.
Tensor with_row_bias(Tensor x, Tensor bias);

/// Turns pairs of elements in each head of [batch, heads, steps, size]. `cos` and `sin` broadcast to [batch, steps,
/// pairs], and the elements beyond the pairs stay as they are. A pair is two neighbours if `interleaved`, and otherwise
/// has an element from each half.
Tensor rotated_pairs(Tensor x, Tensor cos, Tensor sin, int64_t pairs, bool interleaved);

/// Rounds float32 steps, with halves to even, adds the zero point, and saturates to its type, which is int8 or uint8.
Tensor rounded_to_bytes(Tensor steps, Tensor zero_point);

/// Which inputs of a node hold one operand of an integer product.
struct ScaledInput {
  size_t codes, scale, zero_point;
};
/// The float32 product of two matrices of 8-bit integers with their scales. A zero point may be left out. The second
/// matrix may have a scale and a zero point for each column.
Tensor scaled_byte_product(Tensor codes, Tensor scale, Tensor zero_point, const Call& call, const ScaledInput& second);
Tensor scaled_byte_product(const Call& call, const ScaledInput& first, const ScaledInput& second);

/// An input, or an empty handle if it is left out.
inline Tensor optional_input(const Call& call, size_t input) { return call.has(input) ? call[input] : Tensor(); }

}  // namespace ipusim::compiler
