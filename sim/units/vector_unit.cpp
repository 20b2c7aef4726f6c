#include "sim/units/vector_unit.hpp"

#include <bit>

#include "sim/units/conversion.hpp"
#include "sim/units/float_traps.hpp"
#include "sim/units/integer_checks.hpp"
#include "sim/units/kernels.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::sim {
namespace {

using isa::ElementType;
using isa::VectorForm;
using isa::VectorOp;

/// The unit reads this many elements of a row before it writes any. That shows only if operands overlap.
constexpr int64_t burst = 256;
using Buffer = std::array<uint32_t, burst + TileMemory::slack_bytes / 4>;

/// The part of an operand that one slice uses.
struct Operand {
  std::byte* data;
  ptrdiff_t row_stride;
  ptrdiff_t column_stride;
  ElementType type;
  int32_t element_bytes;
  Extent extent;
  bool high_nibble = false;

  [[nodiscard]] Elements at(int64_t row, int64_t column) const {
    const ptrdiff_t distance = row * row_stride + column * column_stride;
    if (type == ElementType::i4) [[unlikely]]
      return Elements{data, column_stride, type, high_nibble}.moved(distance);
    return {data + distance * element_bytes, column_stride, type};
  }
  /// Whether kernels can work on it where it is.
  [[nodiscard]] bool is_lanes(bool floats) const {
    return type == (floats ? ElementType::f32 : ElementType::i32) && (column_stride == 0 || column_stride == 1);
  }
  [[nodiscard]] Lanes lanes(int64_t row = 0, int64_t column = 0) const {
    return {at(row, column).data, row_stride, column_stride == 0};
  }
  [[nodiscard]] bool same_as(const Operand& other) const {
    return data == other.data && row_stride == other.row_stride && column_stride == other.column_stride;
  }
};

bool well_formed(const isa::VectorOperation& op) {
  if (static_cast<uint8_t>(op.op) >= isa::vector_op_count || op.form > VectorForm::reduce_columns ||
      op.slice_axis > isa::SliceAxis::columns || uint64_t{op.rows} * op.columns > isa::max_vector_elements) {
    return false;
  }
  const auto valid = [](const isa::VectorOperand& operand) {
    return operand.immediate != 0 || (static_cast<uint8_t>(operand.type) < isa::element_type_count &&
                                      (operand.address & (isa::size_of(operand.type) - 1)) == 0);
  };
  const isa::VectorOpTraits& traits = isa::traits_of(op.op);
  const bool reduces = op.form != VectorForm::map;
  return (traits.reduces || !reduces) && op.result.immediate == 0 && op.result.type != ElementType::i4 &&
         valid(op.result) && std::all_of(op.sources, op.sources + (reduces ? 1 : traits.sources), valid);
}

class Execution {
 public:
  Execution(isa::VectorOperation& op, const Window& window, TileMemory& memory, RandomGenerator& random,
            uint32_t float_traps)
      : op_(op),
        traits_(isa::traits_of(op.op)),
        kernel_(vector_kernels().map[static_cast<size_t>(op.op)]),
        random_(random),
        traps_((op.flags & isa::quiet) == 0 && traits_.float_result() ? float_traps : 0),
        rows_(window.rows),
        columns_(window.columns),
        count_(op.form == VectorForm::map ? traits_.sources : 1) {
    for (size_t i = 0; i < count_; ++i) sources_[i] = locate(op.sources[i], window, memory);
    if (op.form == VectorForm::reduce_rows) op.result.column_stride = 0;
    if (op.form == VectorForm::reduce_columns) op.result.row_stride = 0;
    result_ = locate(op.result, window, memory);
    memory.writable(result_.extent.begin, result_.extent.bytes());
    for (size_t i = 0; i < count_; ++i) {
      if (op.sources[i].immediate == 0) (void)memory.readable(sources_[i].extent.begin, sources_[i].extent.bytes());
    }
  }

  void run() {
    if ((op_.flags & (isa::checks_overflow | isa::checks_divisor)) != 0) check_integers();
    switch (op_.form) {
      case VectorForm::map:
        return !FloatWatch::enabled(traps_) && in_place_possible() ? map_in_place() : map_in_bursts();
      case VectorForm::reduce_rows: return reduce_rows();
      case VectorForm::reduce_columns: return reduce_columns();
    }
  }

  [[nodiscard]] int64_t issues(const Machine& machine) const {
    const auto width = [&](const Operand& operand) -> int64_t {
      if (operand.column_stride == 0) return 1;
      return operand.column_stride == 1 ? isa::lane_bytes_of(operand.type) : machine.vector.bytes_per_issue;
    };
    int64_t lane_bytes = width(result_);
    for (size_t i = 0; i < count_; ++i) lane_bytes = std::max(lane_bytes, width(sources_[i]));
    const bool halves = (op_.flags & isa::half_function) != 0 && op_.result.type == isa::ElementType::f16 &&
                        op_.sources[0].type == isa::ElementType::f16;
    return vector_issues(machine, op_.op, rows_, columns_, lane_bytes, halves);
  }

 private:
  Operand locate(isa::VectorOperand& operand, const Window& window, const TileMemory& memory) const {
    if (operand.immediate != 0) {
      return {reinterpret_cast<std::byte*>(&operand.address), 0, 0,
              traits_.float_sources() ? ElementType::f32 : ElementType::i32, sizeof(operand.address)};
    }
    if (operand.type == ElementType::i4) [[unlikely]]
      return locate_packed(operand, window, memory);
    const int32_t element_bytes = isa::size_of(operand.type);
    const int64_t size = element_bytes;
    const int64_t start =
        operand.address + (window.first_row * operand.row_stride + window.first_column * operand.column_stride) * size;
    Extent extent{start, start + size};
    extent.repeat(rows_, operand.row_stride * size);
    extent.repeat(columns_, operand.column_stride * size);
    std::byte* data = memory.contains(start, size) ? memory.bytes().data() + (start - isa::memory_base) : nullptr;
    return {data, operand.row_stride, operand.column_stride, operand.type, element_bytes, extent};
  }

  [[nodiscard, gnu::noinline]] Operand locate_packed(const isa::VectorOperand& operand, const Window& window,
                                                     const TileMemory& memory) const {
    const int64_t first = 2 * int64_t{operand.address} + window.first_row * operand.row_stride +
                          window.first_column * operand.column_stride;
    Extent nibbles{first, first + 1};
    nibbles.repeat(rows_, operand.row_stride);
    nibbles.repeat(columns_, operand.column_stride);
    const int64_t start = first >> 1;
    std::byte* data = memory.contains(start, 1) ? memory.bytes().data() + (start - isa::memory_base) : nullptr;
    const Extent bytes{nibbles.begin >> 1, (nibbles.end + 1) >> 1};
    return {data, operand.row_stride, operand.column_stride, operand.type, 1, bytes, (first & 1) != 0};
  }

  [[gnu::noinline]] void check_integers() const {
    const IntegerChecks checks(op_);
    if (!checks.needed()) return;
    const Operand& first = sources_[0];
    if (op_.form == VectorForm::reduce_columns) {
      for (int64_t column = 0; column < columns_; ++column) {
        Elements terms = first.at(0, column);
        terms.stride = first.row_stride;
        checks.check_total(terms, rows_);
      }
      return;
    }
    for (int64_t row = 0; row < rows_; ++row) {
      if (op_.form == VectorForm::reduce_rows) {
        checks.check_total(first.at(row, 0), columns_);
      } else {
        checks.check_pairs(first.at(row, 0), sources_[count_ - 1].at(row, 0), columns_);
      }
    }
  }

  [[nodiscard]] bool in_place_possible() const {
    if (op_.op == VectorOp::random || !result_.is_lanes(traits_.float_result()) || result_.column_stride == 0) {
      return false;
    }
    return std::all_of(sources_.begin(), sources_.begin() + count_, [&](const Operand& source) {
      return source.is_lanes(traits_.float_sources()) &&
             (!source.extent.overlaps(result_.extent) || source.same_as(result_));
    });
  }

  void map_in_place() {
    std::array<Lanes, 3> lanes{};
    for (size_t i = 0; i < count_; ++i) lanes[i] = sources_[i].lanes();
    kernel_(rows_, columns_, result_.lanes(), lanes.data());
  }

  /// Up to a burst of one row of a source, converted into `buffer` if it must be.
  Lanes read(const Operand& source, int64_t row, int64_t column, int64_t count, Buffer& buffer) const {
    if (source.is_lanes(traits_.float_sources())) return source.lanes(row, column);
    const bool repeated = source.column_stride == 0;
    load_lanes(source.at(row, column), traits_.float_sources(), std::span(buffer).first(repeated ? 1 : count));
    return {buffer.data(), 0, repeated};
  }

  /// Raises the exception of a result that is not finite, unless the operands at its place excuse it.
  [[gnu::noinline]] void check_exceptions(FloatWatch watch, float result, int64_t row, int64_t column) const {
    const int64_t folded = op_.form == VectorForm::map ? 1 : op_.form == VectorForm::reduce_rows ? columns_ : rows_;
    std::array<uint32_t, 1 + TileMemory::slack_bytes / 4> lane{};
    for (size_t i = 0; i < count_; ++i) {
      for (int64_t k = 0; k < folded; ++k) {
        const bool along_row = op_.form == VectorForm::reduce_rows;
        load_lanes(sources_[i].at(along_row ? row : row + k, along_row ? k : column), true, std::span(lane).first(1));
        watch.read(std::bit_cast<float>(lane[0]));
      }
    }
    watch.wrote(result, (op_.op == VectorOp::fdiv || op_.op == VectorOp::flog) && std::bit_cast<float>(lane[0]) == 0);
  }

  void write(Buffer& buffer, int64_t row, int64_t column, int64_t count) {
    const bool saturates = (op_.flags & isa::saturates) != 0;
    if (FloatWatch::enabled(traps_)) {
      const FloatWatch watch(traps_, format_of(saturates ? ElementType::f32 : result_.type));
      for (int64_t i = 0; i < count; ++i) {
        const auto result = std::bit_cast<float>(buffer[i]);
        if (!watch.stays_finite(result)) check_exceptions(watch, result, row, column + i);
      }
    }
    store_lanes(std::span(buffer).first(count), traits_.float_result(), result_.at(row, column),
                (op_.flags & isa::stochastic) != 0 ? &random_ : nullptr, saturates);
  }

  void map_in_bursts() {
    std::array<Buffer, 3> inputs;
    Buffer output;
    std::array<Lanes, 3> lanes{};
    for (int64_t row = 0; row < rows_; ++row) {
      for (int64_t column = 0; column < columns_; column += burst) {
        const int64_t count = std::min(burst, columns_ - column);
        for (size_t i = 0; i < count_; ++i) lanes[i] = read(sources_[i], row, column, count, inputs[i]);
        if (op_.op == VectorOp::random) {
          std::generate_n(output.begin(), count, [&] { return random_.next(); });
        } else {
          kernel_(1, count, {output.data(), 0, false}, lanes.data());
        }
        write(output, row, column, count);
      }
    }
  }

  /// totals[c] = op(totals[c], values[r][c]) for each r in turn.
  void fold(Buffer& totals, const Lanes& values, int64_t rows, int64_t columns) const {
    if (rows <= 0 || columns <= 0) return;
    const std::array lanes = {Lanes{totals.data(), 0, false}, values};
    kernel_(rows, columns, lanes[0], lanes.data());
  }

  void reduce_columns() {
    const Operand& source = sources_[0];
    Buffer totals;
    Buffer input;
    for (int64_t column = 0; column < columns_; column += burst) {
      const int64_t count = std::min(burst, columns_ - column);
      load_lanes(source.at(0, column), traits_.float_sources(), std::span(totals).first(count));
      const int64_t at_once = source.is_lanes(traits_.float_sources()) ? rows_ - 1 : 1;
      for (int64_t row = 1; row < rows_; row += at_once) {
        fold(totals, read(source, row, column, count, input), at_once, count);
      }
      write(totals, 0, column, count);
    }
  }

  void reduce_rows() {
    constexpr int64_t parts = isa::reduction_lanes;
    Buffer totals;
    Buffer input;
    for (int64_t row = 0; row < rows_; ++row) {
      int64_t live = std::min(parts, columns_);
      load_lanes(sources_[0].at(row, 0), traits_.float_sources(), std::span(totals).first(live));
      for (int64_t column = live; column < columns_; column += burst) {
        const int64_t count = std::min(burst, columns_ - column);
        Lanes values = read(sources_[0], row, column, count, input);
        values.row_stride = values.repeated ? 0 : parts;
        fold(totals, values, count / parts, parts);
        values.data = static_cast<uint32_t*>(values.data) + count / parts * values.row_stride;
        fold(totals, values, 1, count % parts);
      }
      for (int64_t half = parts / 2; half > 0; half /= 2) {
        fold(totals, {&totals[half], 0, false}, 1, live - half);
        live = std::min(live, half);
      }
      write(totals, row, 0, 1);
    }
  }

  const isa::VectorOperation& op_;
  const isa::VectorOpTraits& traits_;
  VectorKernels::Map kernel_;
  RandomGenerator& random_;
  uint32_t traps_;
  int64_t rows_;
  int64_t columns_;
  size_t count_;
  Operand result_;
  std::array<Operand, 3> sources_;
};

}  // namespace

[[gnu::flatten]] int64_t execute_vector(const Machine& machine, TileMemory& memory, RandomGenerator& random,
                                        TileAddress address, Slice slice, uint32_t float_traps) {
  auto op = fetch_operation<isa::VectorOperation>(memory, address);
  if (!well_formed(op)) throw Trap(FaultCause::bad_operation, address.value);
  const Window window(op.rows, op.columns, op.slice_axis, slice);
  if (window.empty()) return 0;
  Execution execution(op, window, memory, random, float_traps);
  execution.run();
  return execution.issues(machine);
}

}  // namespace ipusim::sim
