#include "compiler/ops/quantized.hpp"

#include <algorithm>
#include <cmath>

#include "compiler/graph/coding.hpp"
#include "compiler/graph/evaluate.hpp"
#include "compiler/graph/fingerprint.hpp"
#include "compiler/ops/math.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

bool is_fp8(DataType type) { return is_float(type) && size_of(type) == 1; }

void check_types(const Quantized& parts, DataType type) {
  const DataType codes = parts.codes.dtype();
  if (codes != DataType::int8 && codes != DataType::uint8 && (parts.packed || !is_fp8(codes))) {
    throw InputError("{} must be {}, not {}", parts.packed ? "packed codes" : "quantised values",
                     parts.packed ? "int8 or uint8" : "int8, uint8 or fp8", name_of(codes));
  }
  if (parts.scales && !is_float(parts.scales.dtype()))
    throw InputError("scales must be floats, not {}", name_of(parts.scales.dtype()));
  if (!is_float(type)) throw InputError("quantised values cannot be turned into {}, only into floats", name_of(type));
  if (parts.group < 0) throw InputError("a group cannot have {} values", parts.group);
}

bool is_known_zero(Tensor x) {
  if (!x.node().known || x.elements() > Evaluator::max_elements) return false;
  return std::ranges::all_of(evaluate(x).reals(), [](double value) { return value == 0; });
}

/// The reciprocal of a literal that is a power of two. A product with it is exact, and quicker than a division.
std::optional<double> exact_reciprocal(Tensor scale) {
  if (!is_literal(scale.node()) || scale.elements() != 1) return std::nullopt;
  int exponent = 0;
  const double value = scale.node().as<Constant>()->value.real(0);
  const bool exact = std::frexp(value, &exponent) == 0.5 && std::abs(exponent) < format_of(DataType::float32).bias();
  return exact ? std::optional(1 / value) : std::nullopt;
}

}  // namespace

Tensor dequantized(const Quantized& parts, DataType type) {
  type = narrowed(type);
  check_types(parts, type);
  if (parts.codes.rank() == 0 && !parts.packed) {
    Quantized list = parts;
    list.codes = reshape(parts.codes, {1});
    return reshape(dequantized(list, type), {});
  }
  const size_t axis = checked_axis(parts.axis, parts.codes.rank());
  Shape shape = parts.codes.shape();
  shape[axis] *= parts.packed ? 2 : 1;

  Coding coding{.packed = parts.packed,
                .shifted = parts.zero_points && !is_known_zero(parts.zero_points),
                .scaled = bool(parts.scales)};
  Tensors inputs = {parts.codes};
  if (coding.shifted) inputs.push_back(parts.zero_points);
  if (coding.scaled) inputs.push_back(parts.scales);
  const auto parameters = std::span(inputs).subspan(1);
  const size_t from_end = shape.size() - axis;
  const auto varies = [&](Tensor x) { return x.rank() >= from_end && x.shape()[x.rank() - from_end] > 1; };
  if (std::ranges::any_of(parameters, varies)) coding.group = std::max<int64_t>(parts.group, 1);
  Shape groups = shape;
  groups[axis] = stored_extent(coding, 1, shape[axis]);
  for (Tensor& parameter : parameters) parameter = broadcast_to(parameter, groups);
  return parts.codes.graph().add(Dequantize{axis, coding}, inputs, {type, shape});
}

HostTensor packed_int4(const HostTensor& codes, int64_t axis) {
  constexpr int64_t limit = 8;
  const size_t index = checked_axis(axis, codes.shape().size());
  const int64_t extent = codes.shape()[index];
  const int64_t inner = element_count(part_of(codes.shape(), index + 1));
  TensorType type{DataType::int8, codes.shape()};
  type.shape[index] = ceil_div(extent, 2);
  std::vector<uint8_t> bytes(type.elements());
  for (int64_t row = 0; row * inner < codes.type().elements(); ++row) {
    const int64_t position = row % extent;
    uint8_t* line = &bytes[(row / extent * type.shape[index] + position / 2) * inner];
    for (int64_t i = 0; i < inner; ++i) {
      const int64_t code = codes.integer(row * inner + i);
      if (code < -limit || code >= limit) throw InputError("{} does not fit in int4", code);
      line[i] |= static_cast<uint8_t>((code & 0xf) << (position % 2 * 4));
    }
  }
  return {type, Blob::owning(std::move(bytes))};
}

Tensor saturated_cast(Tensor x, DataType type, Tensor scale) {
  if (!is_narrow_float(type)) throw InputError("a cast can saturate only to a narrow float, not to {}", name_of(type));
  x = cast(x, DataType::float32);
  if (scale) {
    const std::optional<double> factor = scale.rank() <= x.rank() ? exact_reciprocal(scale) : std::nullopt;
    x = factor ? x * *factor : x / cast(scale, DataType::float32);
  }
  const Elementwise::Step step{.op = ScalarOp::cast,
                               .type = type,
                               .floats = true,
                               .operands = {{false, 0}},
                               .quiet = x.graph().directives().quiet,
                               .saturates = true};
  return x.graph().add(Elementwise{{step}}, {x}, {type, x.shape()});
}

}  // namespace ipusim::compiler
