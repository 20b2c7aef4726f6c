#pragma once

// Where the operands of a vector instruction are, and what they cost.

#include "sim/units/conversion.hpp"
#include "sim/units/kernels.hpp"
#include "sim/units/vector_unit.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::sim {

/// The part of an operand that one slice uses.
struct SlicedOperand {
  /// Its first element in host memory. It is null until the operand is found there, unless it is an immediate.
  std::byte* data;
  ptrdiff_t row_stride;
  ptrdiff_t column_stride;
  isa::ElementType type;
  bool is_immediate;
  bool high_nibble;
  int32_t element_bytes;
  /// The tile address of its first element.
  int64_t start;
  Extent extent;

  /// `first` is where the first byte of its extent is.
  void find_at(const std::byte* first) { data = const_cast<std::byte*>(first) + (start - extent.begin); }

  [[nodiscard]] Elements at(int64_t row, int64_t column) const {
    const ptrdiff_t distance = row * row_stride + column * column_stride;
    if (type == isa::ElementType::i4) [[unlikely]]
      return Elements{data, column_stride, type, high_nibble}.moved(distance);
    return {data + distance * element_bytes, column_stride, type};
  }
  /// Whether kernels can work on it where it is.
  [[nodiscard]] bool is_lanes(bool floats) const {
    return type == (floats ? isa::ElementType::f32 : isa::ElementType::i32) &&
           (column_stride == 0 || column_stride == 1);
  }
  [[nodiscard]] Lanes lanes(int64_t row = 0, int64_t column = 0) const {
    return {data + (row * row_stride + column * column_stride) * 4, row_stride, column_stride == 0};
  }
  [[nodiscard]] bool same_as(const SlicedOperand& other) const {
    return start == other.start && row_stride == other.row_stride && column_stride == other.column_stride &&
           element_bytes == other.element_bytes && type != isa::ElementType::i4;
  }
};

/// All the operands of a call that is not empty. Its immediates point into the call.
struct VectorOperands {
  const isa::VectorOperation& op;
  const isa::VectorOpTraits& traits;
  int64_t rows;
  int64_t columns;
  size_t count;
  SlicedOperand result;
  std::array<SlicedOperand, 3> sources;

  VectorOperands(const isa::VectorOperation& operation, const Window& window)
      : op(operation),
        traits(isa::traits_of(op.op)),
        rows(window.rows),
        columns(window.columns),
        count(op.form == isa::VectorForm::map ? traits.sources : 1) {
    for (size_t i = 0; i < count; ++i) locate(op.sources[i], window, sources[i]);
    isa::VectorOperand to = op.result;
    if (op.form == isa::VectorForm::reduce_rows) to.column_stride = 0;
    if (op.form == isa::VectorForm::reduce_columns) to.row_stride = 0;
    locate(to, window, result);
  }

  [[nodiscard]] std::span<SlicedOperand> used() { return std::span(sources).first(count); }
  [[nodiscard]] std::span<const SlicedOperand> used() const { return std::span(sources).first(count); }

  [[nodiscard]] bool draws() const { return op.op == isa::VectorOp::random || (op.flags & isa::stochastic) != 0; }

  /// Whether the result has every byte of its extent. It may say no of a strange layout that has.
  [[nodiscard]] bool result_is_dense() const {
    const int64_t width = result.column_stride == 0 ? 1 : columns;
    const int64_t height = result.row_stride == 0 ? 1 : rows;
    return ((width == 1 || result.column_stride == 1) && (height == 1 || result.row_stride == width)) ||
           (result.row_stride == 1 && result.column_stride == height);
  }

  /// Calls `visit(range)` for each run of an operand's neighbouring elements. They must not be of i4.
  template <typename Visit>
  void for_each_run(const SlicedOperand& operand, Visit visit) const {
    std::pair<int64_t, int64_t> outer{rows, operand.row_stride}, inner{columns, operand.column_stride};
    if (outer.second == 1) std::swap(outer, inner);
    const int64_t run = inner.second == 1 ? inner.first : 1;
    for (int64_t i = 0; i < (outer.second == 0 ? 1 : outer.first); ++i) {
      for (int64_t j = 0; j < (inner.second == 0 ? 1 : inner.first); j += run) {
        const int64_t first = operand.start + (i * outer.second + j * inner.second) * operand.element_bytes;
        visit(Extent{first, first + run * operand.element_bytes}.range());
      }
    }
  }

  [[nodiscard]] Footprint footprint_of(const SlicedOperand& operand) const {
    if (operand.is_immediate) return {};
    const int64_t pitch = operand.row_stride * operand.element_bytes;
    const int64_t width = ((columns - 1) * operand.column_stride + 1) * operand.element_bytes;
    if (operand.column_stride < 0 || width >= pitch || pitch > operand.extent.bytes() ||
        operand.type == isa::ElementType::i4) {
      return {operand.extent.range()};
    }
    return {operand.extent.range(), static_cast<uint32_t>(pitch), static_cast<uint32_t>(width)};
  }

  /// Whether a source may be read after a part of the result has overwritten it.
  [[nodiscard]] bool rereads_result() const {
    const int64_t down = std::abs(result.row_stride), across = std::abs(result.column_stride);
    const bool is_each_once = (across != 0 || columns == 1) && (down != 0 || rows == 1) &&
                              (down >= columns * across || across >= rows * down || rows == 1 || columns == 1);
    return std::ranges::any_of(used(), [&](const SlicedOperand& source) {
      const bool in_place = op.form == isa::VectorForm::map && is_each_once && source.same_as(result);
      return !in_place && footprint_of(source).overlaps(footprint_of(result));
    });
  }

  /// How much of an issue slot's bytes each element takes.
  [[nodiscard]] int64_t lane_bytes(const Machine& machine) const {
    const auto width = [&](const SlicedOperand& operand) -> int64_t {
      if (operand.column_stride == 0) return 1;
      return operand.column_stride == 1 ? isa::lane_bytes_of(operand.type) : machine.vector.bytes_per_issue;
    };
    int64_t widest = width(result);
    for (const SlicedOperand& source : used()) widest = std::max(widest, width(source));
    return widest;
  }
  [[nodiscard]] bool halves() const {
    return (op.flags & isa::half_function) != 0 && op.result.type == isa::ElementType::f16 &&
           op.sources[0].type == isa::ElementType::f16;
  }
  [[nodiscard]] int64_t issues(const Machine& machine) const {
    return vector_issues(machine, op.op, rows, columns, lane_bytes(machine), halves());
  }

 private:
  void locate(const isa::VectorOperand& given, const Window& window, SlicedOperand& operand) const {
    if (given.immediate != 0) {
      operand = {.data = reinterpret_cast<std::byte*>(const_cast<uint32_t*>(&given.address)),
                 .type = traits.float_sources() ? isa::ElementType::f32 : isa::ElementType::i32,
                 .is_immediate = true,
                 .element_bytes = sizeof(given.address)};
      return;
    }
    // An i4 is placed in nibbles at first.
    const bool packed = given.type == isa::ElementType::i4;
    const int32_t size = packed ? 1 : isa::size_of(given.type);
    const int64_t start = (int64_t{given.address} << (packed ? 1 : 0)) +
                          (window.first_row * given.row_stride + window.first_column * given.column_stride) * size;
    operand = {nullptr, given.row_stride,     given.column_stride, given.type, false, false, size,
               start,   {start, start + size}};
    operand.extent.repeat(rows, int64_t{given.row_stride} * size);
    operand.extent.repeat(columns, int64_t{given.column_stride} * size);
    if (packed) [[unlikely]] {
      operand.high_nibble = (start & 1) != 0;
      operand.start = start >> 1;
      operand.extent = {operand.extent.begin >> 1, (operand.extent.end + 1) >> 1};
    }
  }
};

}  // namespace ipusim::sim
