#pragma once

/// @file
/// The number formats to which an ONNX model can be converted when it is imported.

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace ipusim::compiler {

/// What a model of floats is converted to as it is imported; docs/networks.md has the rules. Its inputs and outputs
/// keep their types.
enum class Precision : uint8_t {
  as_stored,
  f16,   ///< Weights and arithmetic become float16.
  bf16,  ///< Weights and arithmetic become bfloat16.
  fp8,   ///< The operands of products become E4M3, with a power-of-two scale each. The rest is as for `f16`.
  int8,  ///< Weights become integers, with a scale for each output channel. The rest stays as it is stored.
  int4,  ///< The same with 4 bits, and a scale for each group of 32.
};

/// The values of `--precision`, in the order of the enumerators.
inline constexpr std::array<std::string_view, 6> precision_names = {"f32", "f16", "bf16", "fp8", "int8", "int4"};

/// The largest magnitude that each operand of a product had in a run, by its node's name and its place there.
using OperandRanges = std::map<std::string, double, std::less<>>;

}  // namespace ipusim::compiler
