#include "compiler/onnx/nibbles.hpp"

#include "compiler/graph/evaluate.hpp"
#include "compiler/ops/quantized.hpp"

namespace ipusim::compiler {
namespace {

Tensor before_reshapes(Tensor x) {
  while (const auto* view = x.node().as<Strided>()) {
    const Tensor whole(x.graph(), x.node().inputs[0]);
    if (whole.elements() != x.elements() || view->offset != 0) break;
    const Shape dense = row_major_strides(x.shape());
    for (size_t axis = 0; axis < x.rank(); ++axis) {
      if (x.shape()[axis] > 1 && view->strides[axis] != dense[axis]) return x;
    }
    x = whole;
  }
  return x;
}

/// A constant is not evaluated, since it may be larger than the evaluator allows.
HostTensor data_of(Tensor x) {
  const auto* constant = x.node().as<Constant>();
  return constant != nullptr ? constant->value : evaluate(x);
}

Blob centred_bytes(std::span<const std::byte> bytes, int bits) {
  std::vector<uint8_t> codes;
  codes.reserve(bytes.size() * (bits == 2 ? 2 : 1));
  const auto nibble = [](unsigned code) { return ((code & 3U) - 2U) & 15U; };
  for (const std::byte byte : bytes) {
    const auto all = std::to_integer<unsigned>(byte);
    if (bits == 2) {
      codes.push_back(nibble(all) | nibble(all >> 2U) << 4U);
      codes.push_back(nibble(all >> 4U) | nibble(all >> 6U) << 4U);
    } else {
      // Inverting a code's highest bit subtracts half of the range from it.
      codes.push_back(all ^ (bits == 4 ? 0x88U : 0x80U));
    }
  }
  return Blob::owning(std::move(codes));
}

}  // namespace

Tensor NarrowIntegers::note(Tensor x, Nibbles kind) {
  if (kind != Nibbles::none) kinds_[x.id()] = kind;
  return x;
}

Nibbles NarrowIntegers::kind_of(Tensor x) const {
  for (;; x = {x.graph(), x.node().inputs[0]}) {
    if (const auto found = kinds_.find(x.id()); found != kinds_.end()) return found->second;
    if (x.node().as<Strided>() == nullptr) return Nibbles::none;
  }
}

Tensor NarrowIntegers::centred(Tensor bytes, int bits) {
  Shape shape = bytes.shape();
  if (bits == 2) shape.back() *= 2;
  const Tensor source = before_reshapes(bytes);
  Tensor& result = centred_[{source.id(), bits}];
  if (!result) {
    result = bytes.graph().constant({{DataType::int8, shape}, centred_bytes(data_of(source).bytes(), bits)},
                                    source.node().label);
  }
  return reshape(result, shape);
}

Tensor NarrowIntegers::packed(Tensor x, int64_t axis) {
  Tensor& result = packed_[{x.id(), axis}];
  if (result) return result;
  HostTensor codes = data_of(x);
  if (x.dtype() == DataType::uint8) {
    std::vector<int8_t> centred;
    centred.reserve(codes.bytes().size());
    for (const std::byte code : codes.bytes()) centred.push_back(static_cast<int8_t>(std::to_integer<int>(code) - 8));
    codes = {{DataType::int8, x.shape()}, Blob::owning(std::move(centred))};
  }
  return result = x.graph().constant(packed_int4(codes, axis), x.node().label);
}

}  // namespace ipusim::compiler
