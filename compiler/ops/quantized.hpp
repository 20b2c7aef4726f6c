#pragma once

/// @file
/// Tensors that are stored as small integers or as fp8, with scales. docs/formats.md says what they cost.

#include "compiler/ops/views.hpp"

namespace ipusim::compiler {

/// A quantised tensor, which stands for the numbers (codes - zero_points) * scales.
struct Quantized {
  /// int8, uint8 or fp8, or else bytes that hold two codes each.
  Tensor codes;
  /// Floats of any type, or missing for 1. They broadcast to the codes' shape, except along `axis` if there are groups.
  Tensor scales;
  /// Integers or floats, shaped by the same rule, or missing for 0.
  Tensor zero_points;
  /// The axis of the groups and of the packing. Products are quickest if it is the one that they sum over.
  int64_t axis = 0;
  /// The number of neighbours along `axis` that share a scale and a zero point. The last group may be short. With 0
  /// there are no groups.
  int64_t group = 0;
  /// Each byte, int8 or uint8, has two signed 4-bit codes that are neighbours along `axis`, the first in its low bits.
  /// The result is then twice as long along that axis.
  bool packed = false;
};

/// Returns the values as floats of `type`. The result is an ordinary tensor, but matmuls, convolutions and gathers that
/// use it, or a view of it, read the codes instead, and no wide copy is ever stored. A product of two such tensors of
/// fp8 is an fp8 product. Gradients pass to none of the parts.
Tensor dequantized(const Quantized& parts, DataType type);

/// Packs integers from -8 to 7 on the host, as `Quantized::packed` wants them. An odd extent gets one more code, which
/// is 0: slice the result of `dequantized` to drop it. Throws InputError for any other value.
HostTensor packed_int4(const HostTensor& codes, int64_t axis);

/// Returns `x / scale`, rounded to an fp8 `type`. What is beyond the type's range becomes its largest finite value.
Tensor saturated_cast(Tensor x, DataType type, Tensor scale = {});

}  // namespace ipusim::compiler
