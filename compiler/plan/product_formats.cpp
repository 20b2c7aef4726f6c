#include "compiler/plan/product_formats.hpp"

#include <algorithm>
#include <bit>

#include "compiler/graph/coding.hpp"
#include "compiler/plan/layout.hpp"
#include "compiler/plan/vector_operands.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// The most axes of a kernel that one matrix instruction covers.
constexpr size_t instruction_kernel_axes = 2;

/// Whether a float has every value of a stored type. All bytes, fp8 among them, are exact in any float of 16 bits.
bool can_convert(DataType stored, DataType type) {
  return is_float(type) && size_of(type) > 1 && (size_of(stored) == 1 || stored == type || type == DataType::float32);
}

/// Whether the unit can apply the weights' scales as it loads them. It wants one for each group and column.
bool unit_can_scale(const StoredFormat& weights, const Shape& kernel, int64_t channels) {
  const StoredFormat::Parameter& scales = weights.parameters.back();
  const int64_t group = weights.coding.group;
  const bool whole_groups = element_count(kernel) == 1 || group == 0 || channels % group == 0;
  return !scales.literal && !scales.repeats && whole_groups && kernel.size() <= instruction_kernel_axes;
}

/// `held` says that the weights are the unit's B.
bool unit_takes(const StoredFormat& stored, DataType type, bool held, const Shape& kernel, int64_t channels) {
  const Coding& coding = stored.coding;
  if (type != (coding.packed ? DataType::int4 : stored.type) || coding.shifted) return false;
  return !coding.scaled || (held && unit_can_scale(stored, kernel, channels));
}

/// Which of a byte's codes a vertex converts.
enum class Codes : uint8_t { all, low, high };

VectorFormula conversion_formula(const StoredFormat& stored, DataType type, Codes codes) {
  using enum VectorFormula::Value::Kind;
  constexpr VectorFormula::Value code_bits{immediate, 4};
  const auto number = [](float value) { return VectorFormula::Value{immediate, std::bit_cast<uint32_t>(value)}; };
  VectorFormula formula;
  VectorFormula::Value value{array, 0};
  const auto then = [&](isa::VectorOp op, DataType result, VectorFormula::Value second) {
    formula.steps.push_back({op, element_type(result), {value, second}});
    value = {step, static_cast<uint32_t>(formula.steps.size() - 1)};
  };
  if (codes == Codes::low) then(isa::VectorOp::ishl, DataType::int8, code_bits);
  if (codes != Codes::all) then(isa::VectorOp::ishr, DataType::int8, code_bits);
  uint32_t arrays = 1;
  for (size_t i = 0; i < stored.parameters.size(); ++i) {
    const StoredFormat::Parameter& parameter = stored.parameters[i];
    const bool subtracts = i == 0 && stored.coding.shifted;
    // A difference of bytes is exact in the result's own type.
    const bool exact = size_of(parameter.type) == 1 && !is_float(stored.type);
    then(subtracts ? isa::VectorOp::fsub : isa::VectorOp::fmul, exact ? type : DataType::float32,
         parameter.literal ? number(*parameter.literal) : VectorFormula::Value{array, arrays++});
  }
  if (stored.exponent != 0) then(isa::VectorOp::fmul, type, number(static_cast<float>(power_of_two(stored.exponent))));
  if (formula.steps.empty()) formula.steps.push_back({isa::VectorOp::fmove, {}, {value}});
  formula.steps.back().type = element_type(type);
  return formula;
}

}  // namespace

Shape StoredFormat::part_box(size_t part, Shape box) const {
  int64_t& channels = box[box.size() - 2];
  channels = stored_extent(coding, part, channels);
  for (size_t axis = 0; part > 0 && axis < box.size(); ++axis)
    box[axis] = std::min(box[axis], parameters[part - 1].shape[axis]);
  return box;
}

int64_t StoredFormat::parameter_bytes(const Shape& box) const {
  int64_t bytes = 0;
  for (size_t i = 0; i < parameters.size(); ++i)
    bytes += parameters[i].literal ? 0 : element_count(part_box(i + 1, box)) * size_of(parameters[i].type);
  return bytes;
}

UnitChoice choose_form(const Machine& machine, const std::array<StoredFormat, 2>& stored, DataType sums,
                       const Shape& kernel, int64_t channels, bool transposed) {
  std::optional<UnitChoice> best;
  std::pair<int, int64_t> least;
  for (const isa::MatrixForm& form : isa::matrix_forms) {
    if (form.sums != sums || form.rate(machine.matrix) == 0) continue;
    const auto types = transposed ? std::array{form.weights, form.operands} : std::array{form.operands, form.weights};
    UnitChoice choice{form};
    std::pair<int, int64_t> cost{0, -form.rate(machine.matrix)};
    bool possible = true;
    for (size_t i = 0; i < stored.size(); ++i) {
      if (unit_takes(stored[i], types[i], !transposed, kernel, channels)) {
        choice.scaling.exponent += stored[i].exponent;
        continue;
      }
      choice.conversions[i] = types[i];
      possible &= can_convert(stored[i].type, types[i]);
      ++cost.first;
    }
    const StoredFormat& weights = stored[1];
    if (weights.coding.scaled && !choice.conversions[1]) {
      choice.scaling.scale_type = element_type(weights.parameters.back().type);
      choice.scaling.scale_channels = weights.coding.group;
    }
    if (possible && (!best || cost < least)) std::tie(best, least) = std::pair(choice, cost);
  }
  if (best) return *best;
  throw Error("the matrix unit cannot multiply {} by {} with {} sums", format_of(stored[0].type).name,
              format_of(stored[1].type).name, format_of(sums).name);
}

// The channels become two axes: the groups in their place, and a last one within a group. A short last group has a
// vertex of its own. The vector unit reads packed codes at its full rate only if they are contiguous. Otherwise the
// low and the high halves of the bytes each have a vertex, which shifts them out.
OperandConversion::OperandConversion(const Machine& machine, const StoredFormat& stored, DataType type,
                                     const Shape& box, const Shape& order)
    : result_bytes_(element_count(box) * size_of(type)) {
  const size_t axis = box.size() - 2;
  const Shape code_strides = dense_strides(stored.part_box(0, box), order);
  const bool packed = stored.coding.packed;
  const bool by_halves = packed && code_strides[axis] != 1;
  const int64_t group = stored.coding.group == 0 ? box[axis] : std::min(stored.coding.group, box[axis]);

  const auto add_piece = [&](int64_t first_group, int64_t groups, int64_t length, Codes codes) {
    const int64_t step = codes == Codes::all ? 1 : 2;
    std::vector<VectorArray> arrays;
    Shape offsets;
    const auto add_array = [&](VectorArray array, int64_t per_group, int64_t within, int64_t first) {
      const int64_t stride = array.strides[axis];
      array.strides[axis] = per_group * stride;
      array.strides.push_back(within * stride);
      offsets.push_back((first_group * per_group + first) * stride * isa::format_of(array.type).bits / 8);
      arrays.push_back(std::move(array));
    };
    VectorArray source{packed ? isa::ElementType::i8 : element_type(stored.type), code_strides};
    if (packed && !by_halves) {
      source.type = isa::ElementType::i4;
      for (size_t other = 0; other < box.size(); ++other) source.strides[other] *= other == axis ? 1 : 2;
    }
    add_array(std::move(source), group / step, 1, 0);
    for (size_t i = 0; i < stored.parameters.size(); ++i) {
      const StoredFormat::Parameter& parameter = stored.parameters[i];
      if (!parameter.literal) add_array(dense_array(parameter.type, box, stored.part_box(i + 1, box), order), 1, 0, 0);
    }
    add_array({element_type(type), dense_strides(box, order)}, group, step, codes == Codes::high ? 1 : 0);
    Shape extents = box;
    extents[axis] = groups;
    extents.push_back(length / step);
    pieces_.push_back({{machine, conversion_formula(stored, type, codes), extents, std::move(arrays)}, offsets});
  };
  for (const Codes codes : {Codes::all, Codes::low, Codes::high}) {
    if (by_halves == (codes == Codes::all)) continue;
    add_piece(0, box[axis] / group, group, codes);
    if (box[axis] % group != 0) add_piece(box[axis] / group, 1, box[axis] % group, codes);
  }
}

double OperandConversion::cycles() const {
  double cycles = 0;
  for (const Piece& piece : pieces_) cycles += piece.nest.cycles();
  return cycles;
}

int64_t OperandConversion::scratch_bytes() const {
  int64_t bytes = 0;
  for (const Piece& piece : pieces_) bytes = std::max(bytes, piece.nest.scratch_bytes());
  return bytes;
}

void OperandConversion::add_vertices(TileId tile, std::span<const Place> places, Place scratch,
                                     std::vector<Vertex>& vertices) const {
  for (const Piece& piece : pieces_) {
    std::vector<Place> starts(places.begin(), places.end());
    for (size_t i = 0; i < starts.size(); ++i) starts[i].offset += piece.offsets[i];
    vertices.push_back(piece.nest.vertex(tile, starts, scratch));
  }
}

}  // namespace ipusim::compiler
