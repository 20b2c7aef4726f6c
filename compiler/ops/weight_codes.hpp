#pragma once

/// @file
/// Quantises weights on the host, for `dequantized` in quantized.hpp. Both front ends use it.

#include "runtime/tensor/tensor.hpp"

namespace ipusim::compiler {

/// The number of int4 weights that share a scale.
constexpr int64_t int4_group = 32;

/// Quantised weights on the host. The members mean what those of Quantized do.
struct WeightCodes {
  HostTensor codes;
  HostTensor scales;
  int64_t group = 0;
  bool packed = false;
};

/// Rounds floats symmetrically to `type`, which is int8 or int4, so that the largest magnitude under a scale becomes
/// 127 or 7. `summed` has the axes that a product sums over: first that of the channels, and then those of a kernel.
///
/// int8 has a float32 scale for each output. int4 is packed along the channels, and has a scale for each group of them,
/// or for each output if there are fewer channels than a group. Its scales are float16 if their range allows.
/// Throws InputError, naming the element, for a weight that is not finite.
WeightCodes integer_codes(const HostTensor& weights, DataType type, const Shape& summed);

/// Rounds floats to E4M3, with the one scale that `fp8_scale` gives. It throws as `integer_codes` does.
WeightCodes fp8_codes(const HostTensor& weights);

/// The least power of two by which values up to this magnitude must be divided to fit in E4M3.
double fp8_scale(double largest);

}  // namespace ipusim::compiler
