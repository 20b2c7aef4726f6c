#pragma once

// ONNX's 4-bit integers, and the bytes in which onnxruntime's operators pack them.

#include <map>

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// The values are ONNX's codes for the two element types.
enum class Nibbles : uint8_t { none = 0, uint4 = 21, int4 = 22 };

/// For a TensorProto.DataType. It is `none` for any type but those two.
inline Nibbles nibbles_of(int64_t code) {
  const bool found = code == static_cast<int64_t>(Nibbles::uint4) || code == static_cast<int64_t>(Nibbles::int4);
  return found ? static_cast<Nibbles>(code) : Nibbles::none;
}

/// The type of the bytes that stand for them in a graph.
inline DataType byte_type_of(Nibbles kind) { return kind == Nibbles::int4 ? DataType::int8 : DataType::uint8; }

/// What one import knows of its integers of fewer than 8 bits.
class NarrowIntegers {
 public:
  /// Records that the bytes of `x` stand for 4-bit integers, and returns it.
  Tensor note(Tensor x, Nibbles kind);
  /// What the bytes of `x`, or of the tensor that it is a view of, stand for.
  [[nodiscard]] Nibbles kind_of(Tensor x) const;

  /// Takes known uint8 data that packs unsigned codes of 2, 4 or 8 bits along its last axis, lowest bits first. Returns
  /// each code less 2^(bits - 1): as int8 for 8 bits, and otherwise as `Quantized::packed` wants them. Operators that
  /// share a constant, even through a reshape, share the result.
  Tensor centred(Tensor bytes, int bits);
  /// The same for known 4-bit integers that have a byte each, which are packed along `axis`. Unsigned ones lose 8.
  Tensor packed(Tensor x, int64_t axis);

 private:
  std::map<NodeId, Nibbles> kinds_;
  /// By source and number of bits.
  std::map<std::pair<NodeId, int>, Tensor> centred_;
  /// By source and axis.
  std::map<std::pair<NodeId, int64_t>, Tensor> packed_;
};

}  // namespace ipusim::compiler
