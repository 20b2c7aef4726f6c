#include "sim/units/matrix_unit.hpp"

#include <array>
#include <utility>
#include <vector>

#include "sim/units/float_traps.hpp"
#include "sim/units/matrix_methods.hpp"
#include "spec/format_storage.hpp"

namespace ipusim::sim {
namespace {

/// Host memory that a thread reuses from one instruction to the next.
struct Workspace {
  std::vector<int64_t> row_offsets;
  std::vector<const float*> a_rows;
  std::vector<DepthRun> runs;
  std::vector<float> a, b, c, scales;
};
thread_local Workspace workspace;

/// A slice whose operands are known to be in the tile's memory. `c` is the start of its window in the first group.
struct MatrixSlice {
  const MatrixInstruction& op;
  const Window& window;
  const std::byte* a;
  const std::byte* b;
  std::byte* c;
  std::span<const int64_t> row_offsets;
  /// It is null unless the weights have scales.
  const std::byte* scales = nullptr;
};

float* room_for(int64_t count, std::vector<float>& buffer) {
  buffer.resize(std::max(buffer.size(), static_cast<size_t>(count) + TileMemory::slack_bytes));
  return buffer.data();
}

/// Converts contiguous elements of a narrow format into `buffer`, and returns where they start there.
float* widened(const NumberFormat& format, const std::byte* matrix, int64_t count, std::vector<float>& buffer) {
  float* const values = room_for(count, buffer);
  vector_kernels().widen[static_cast<size_t>(format.element)](matrix, values, count);
  return values;
}

/// So many elements of a matrix, from its element `first`, as floats. They are in `buffer` unless they were floats.
const float* as_floats(const NumberFormat& format, const std::byte* matrix, int64_t first, int64_t count,
                       std::vector<float>& buffer) {
  const std::byte* start = matrix + first * format.bytes();
  return format.type == DataType::float32 ? reinterpret_cast<const float*>(start)
                                          : widened(format, start, count, buffer);
}

/// Converts weights of int4, which are packed along the depth, into `buffer`, and returns where they start there.
float* unpacked(const std::byte* bytes, int64_t depth, int64_t columns, std::vector<float>& buffer) {
  float* const values = room_for(depth * columns, buffer);
  for (int64_t k = 0; k < depth; ++k) {
    const std::byte* row = bytes + k / 2 * columns;
    for (int64_t i = 0; i < columns; ++i)
      values[k * columns + i] = static_cast<float>(Nibble(std::to_integer<int32_t>(row[i]) >> k % 2 * 4).value());
  }
  return values;
}

/// One group's B for a form that takes a scale, as floats that have been multiplied by all their scales.
[[gnu::noinline]] const float* scaled_weights(const MatrixSlice& slice, int64_t group, Workspace& space) {
  const MatrixInstruction& op = slice.op;
  const NumberFormat& format = format_of(isa::form_of(op.precision).weights);
  const int64_t columns = op.columns;
  const int64_t count = op.depth() * columns;
  const std::byte* stored = slice.b + group * isa::weight_bytes(op.precision, count);
  float* const weights =
      format.is_packed() ? unpacked(stored, op.depth(), columns, space.b) : widened(format, stored, count, space.b);
  if (op.exponent != 0) {
    // This is exact, since no weight of 8 bits leaves float's normal range.
    const auto factor = static_cast<float>(power_of_two(op.exponent));
    for (float& weight : std::span(weights, count)) weight *= factor;
  }
  if (op.has_weight_scales == 0) return weights;

  const int64_t scale_count = op.scale_rows() * columns;
  const float* scales =
      as_floats(isa::format_of(op.scales.type), slice.scales, group * scale_count, scale_count, space.scales);
  for (float* row = weights; row < weights + count;) {
    for (int64_t left = op.segment_depth; left > 0; left -= op.scales.channels, scales += columns) {
      for (int64_t k = std::min<int64_t>(left, op.scales.channels); k > 0; --k, row += columns)
        std::transform(row, row + columns, scales, row, std::multiplies());
    }
  }
  return weights;
}

/// An infinity or NaN among the operands of a group's slice excuses all its results.
[[gnu::noinline]] FloatWatch watch_operands(const MatrixProduct& product, uint32_t traps) {
  FloatWatch watch(traps, format_of(product.sums));
  for (const DepthRun& run : product.runs) {
    for (size_t k = 0; k < run.count; ++k) {
      for (size_t row = 0; row < product.rows; ++row) watch.read(product.a_rows[row][run.a_offset + k]);
      for (size_t i = 0; i < product.columns; ++i) watch.read(product.b[(run.b_row + k) * product.b_stride + i]);
    }
  }
  for (size_t row = 0; product.accumulate && row < product.rows; ++row) {
    for (size_t i = 0; i < product.columns; ++i) watch.read(product.c[row * product.c_stride + i]);
  }
  return watch;
}

[[gnu::noinline]] void multiply_watched(const MatrixProduct& product, uint32_t traps) {
  const FloatWatch watch = watch_operands(product, traps);
  multiply(product);
  for (size_t row = 0; row < product.rows; ++row) {
    for (size_t i = 0; i < product.columns; ++i) watch.wrote(product.c[row * product.c_stride + i]);
  }
}

/// Stores the bits that a datapath has given for a product, whose C is at `c` in the tile's memory.
[[gnu::noinline]] void store_answer(const MatrixProduct& product, uint32_t traps, std::span<const uint32_t> answer,
                                    std::byte* c) {
  const FloatWatch watch = watch_operands(product, traps);
  const NumberFormat& sums = format_of(product.sums);
  const size_t size = sums.bytes();
  for (size_t i = 0; i < answer.size(); ++i) {
    watch.wrote(decode_float(sums, answer[i]));
    std::memcpy(c + (i / product.columns * product.c_stride + i % product.columns) * size, &answer[i], size);
  }
}

[[gnu::noinline]] blocks::AmpRequest request_for(const MatrixSlice& slice, const BlockedProduct& extents) {
  const auto element = [](const std::byte* matrix, int64_t index, int32_t size) {
    uint32_t bits = 0;
    std::memcpy(&bits, matrix + index * size, size);
    return bits;
  };
  const MatrixInstruction& op = slice.op;
  const Window& window = slice.window;
  blocks::AmpRequest request{.precision = op.precision,
                             .accumulate = op.accumulate != 0,
                             .rows = static_cast<uint32_t>(window.rows),
                             .columns = static_cast<uint32_t>(window.columns),
                             .depth = static_cast<uint32_t>(op.depth()),
                             .weight_columns = op.columns,
                             .method = extents.method};
  if (extents.method != isa::MatrixMethod::whole) {
    request.groups = op.groups;
    request.taps = op.taps;
    request.channels = op.segment_depth;
    request.line_rows = static_cast<uint32_t>(std::min(extents.line_rows, window.rows));
    request.row_taps = static_cast<uint32_t>(extents.row_taps);
  }
  const int32_t size = isa::operand_size(op.precision);
  for (int64_t group = 0; group < op.groups; ++group) {
    for (int64_t i = 0; i < window.rows; ++i) {
      for (int64_t k = 0; k < request.depth; ++k)
        request.a.push_back(
            element(slice.a, group * op.group_stride + slice.row_offsets[i] + op.depth_offset(k), size));
      for (int64_t j = 0; j < window.columns; ++j)
        request.c.push_back(element(slice.c, (group * op.rows + i) * op.columns + j, isa::sum_size(op.precision)));
    }
    for (int64_t k = group * request.depth; k < (group + 1) * request.depth; ++k) {
      for (int64_t j = 0; j < window.columns; ++j)
        request.b.push_back(element(slice.b, k * op.columns + window.first_column + j, size));
    }
  }
  return request;
}

/// This is compiled once for each form, so that no instruction has to look its formats up. `answer` has the results
/// of all groups if a datapath has computed them, and is otherwise empty.
template <isa::MatrixPrecision code>
[[gnu::flatten]] void multiply_groups(const MatrixSlice& slice, uint32_t float_traps,
                                      std::span<const uint32_t> answer) {
  constexpr const NumberFormat& operands = format_of(isa::form_of(code).operands);
  constexpr const NumberFormat& weights = format_of(isa::form_of(code).weights);
  constexpr const NumberFormat& sums = format_of(isa::form_of(code).sums);
  const MatrixInstruction& op = slice.op;
  const auto rows = static_cast<size_t>(slice.window.rows);
  const auto columns = static_cast<size_t>(slice.window.columns);
  // Only the part of A that is under the slice's rows is widened.
  const auto [nearest, farthest] = std::ranges::minmax(slice.row_offsets);
  const int64_t b_count = op.depth() * op.columns;
  const int64_t c_count = (slice.window.rows - 1) * op.columns + slice.window.columns;
  Workspace& space = workspace;
  space.a_rows.resize(rows);

  for (int64_t group = 0; group < op.groups; ++group) {
    const float* a =
        as_floats(operands, slice.a, group * op.group_stride + nearest, farthest - nearest + op.row_span(), space.a);
    for (size_t row = 0; row < rows; ++row) space.a_rows[row] = a + (slice.row_offsets[row] - nearest);
    const float* b = isa::form_of(code).takes_scale() ? scaled_weights(slice, group, space)
                                                      : as_floats(weights, slice.b, group * b_count, b_count, space.b);
    std::byte* c = slice.c + group * op.rows * op.columns * sums.bytes();
    const MatrixProduct product{
        .a_rows = space.a_rows.data(),
        .b = b + slice.window.first_column,
        .c = sums.is_narrow_float() ? widened(sums, c, c_count, space.c) : reinterpret_cast<float*>(c),
        .rows = rows,
        .columns = columns,
        .b_stride = op.columns,
        .c_stride = op.columns,
        .runs = space.runs,
        .sums = sums.type,
        .accumulate = op.accumulate != 0};
    if (!answer.empty()) [[unlikely]] {
      store_answer(product, float_traps, answer.subspan(group * rows * columns, rows * columns), c);
      continue;
    }
    if (FloatWatch::enabled(float_traps)) {
      multiply_watched(product, float_traps);
    } else {
      multiply(product);
    }
    const size_t contiguous = columns == op.columns ? rows : 1;
    for (size_t row = 0; sums.is_narrow_float() && row < rows; row += contiguous) {
      vector_kernels().narrow[static_cast<size_t>(sums.element)](
          product.c + row * op.columns, c + row * op.columns * sums.bytes(), contiguous * columns);
    }
  }
}

template <uint8_t... codes>
constexpr auto multipliers_of(std::integer_sequence<uint8_t, codes...> /*codes*/) {
  return std::array{&multiply_groups<isa::MatrixPrecision{codes}>...};
}

/// Where the operands of a call that is not empty are in the tile's memory.
struct MatrixOperands {
  const MatrixInstruction& op;
  Window window;
  Extent a, b, c, scales;

  MatrixOperands(const MatrixInstruction& operation, const Window& slice)
      : op(operation),
        window(slice),
        a(op.a_extent()),
        b(op.b_extent()),
        c(op.c_extent(window)),
        scales(op.has_weight_scales != 0 ? op.scales_extent() : Extent{}) {}

  [[nodiscard]] bool c_is_dense() const {
    return c.bytes() == op.groups * window.rows * window.columns * isa::sum_size(op.precision);
  }

  /// Whether the slice's rows of A are known. What lies between them does not matter.
  [[nodiscard]] bool knows_rows(const TileMemory& memory) const {
    if (!memory.knows_any(a.range()) || memory.knows(a.range())) return memory.knows(a.range());
    op.list_rows(window, workspace.row_offsets);
    const int64_t size = isa::operand_size(op.precision);
    for (int64_t group = 0; group < op.groups; ++group) {
      for (const int64_t row : workspace.row_offsets) {
        for (int64_t k = 0; k < op.depth(); k += op.segment_depth) {
          const int64_t first = a.begin + (group * op.group_stride + row + op.depth_offset(k)) * size;
          if (!memory.knows(Extent{first, first + op.segment_depth * size}.range())) return false;
        }
      }
    }
    return true;
  }

  /// In a timing-only run, notes whether the result will be known, and returns that.
  bool computes(TileMemory& memory, bool is_misled) const {
    bool is_known = !is_misled && memory.knows(b.range()) && (scales.bytes() == 0 || memory.knows(scales.range())) &&
                    knows_rows(memory);
    if (!is_known && !memory.knows_any(c.range())) return false;
    const int64_t size = isa::sum_size(op.precision);
    const auto each_row = [&](auto visit) {
      for (int64_t group = 0; group < op.groups; ++group) {
        for (int64_t row = 0; row < window.rows; ++row) {
          const int64_t first = c.begin + (group * op.rows + row) * op.columns * size;
          visit(Extent{first, first + window.columns * size}.range());
        }
      }
    };
    if (op.accumulate != 0) each_row([&](AddressRange row) { is_known &= memory.knows(row); });
    each_row([&](AddressRange row) { is_known ? memory.learn(row) : memory.forget(row); });
    return is_known;
  }

  /// Finds them in host memory, and fills in the thread's workspace.
  MatrixSlice prepare(const Machine& machine, TileMemory& memory, bool may_fault) const {
    std::byte* const sums =
        memory.writable(c.range(), TileMemory::Write{!may_fault && op.accumulate == 0 && c_is_dense()});
    Workspace& space = workspace;
    op.list_rows(window, space.row_offsets);
    list_depth_runs(machine, op.product_of(window), op.segment_stride, op.tap_stride, space.runs);
    return {op,
            window,
            memory.readable(a.range()),
            memory.readable(b.range()),
            sums,
            space.row_offsets,
            scales.bytes() != 0 ? memory.readable(scales.range()) : nullptr};
  }
};

constexpr auto multipliers = multipliers_of(std::make_integer_sequence<uint8_t, isa::matrix_form_count>());

}  // namespace

MatrixCall fetch_matrix(const Machine& machine, const TileMemory& memory, TileAddress address, Slice slice) {
  const MatrixCall call{{memory, address}, slice};
  if (isa::form_of(call.op.precision).rate(machine.matrix) == 0) throw Trap(FaultCause::bad_operation, address.value);
  return call;
}

int64_t execute_matrix(const Machine& machine, TileMemory& memory, const MatrixCall& call, TileAddress address,
                       uint32_t float_traps, blocks::Block<blocks::AmpRequest>* datapath, Cycles cycle) {
  const MatrixInstruction& op = call.op;
  const Window window = call.window();
  if (window.empty()) return 0;

  const MatrixOperands operands(op, window);
  memory.check(operands.a, false);
  memory.check(operands.b, false);
  memory.check(operands.c, true);
  if (operands.c.overlaps(operands.a) || operands.c.overlaps(operands.b))
    throw Trap(FaultCause::bad_operation, address.value);
  if (op.has_weight_scales != 0) {
    memory.check(operands.scales, false);
    if (operands.c.overlaps(operands.scales)) throw Trap(FaultCause::bad_operation, address.value);
  }

  const BlockedProduct extents = op.product_of(window);
  blocks::Response response{slice_issues(machine, extents, op.columns)};
  if (memory.is_timing_only() && !operands.computes(memory, call.is_misled)) return response.time;
  const MatrixSlice slice = operands.prepare(machine, memory, datapath != nullptr || FloatWatch::enabled(float_traps));
  if (datapath != nullptr && !isa::is_basic(op.precision)) [[unlikely]] {
    datapath->leave_to_model();
  } else if (datapath != nullptr) [[unlikely]] {
    // Windows that overlap can make A far larger than the tile.
    constexpr int64_t most_elements = 1 << 26;
    if (op.groups * window.rows * op.depth() > most_elements) throw Trap(FaultCause::bad_operation, address.value);
    response = datapath->transact(request_for(slice, extents), cycle);
  }
  multipliers[static_cast<uint8_t>(op.precision)](slice, float_traps, response.data);
  return response.time;
}

void repeat_matrix(const Machine& machine, TileMemory& memory, const MatrixCall& call) {
  const MatrixOperands operands(call.op, call.window());
  if (memory.is_timing_only() && !operands.computes(memory, call.is_misled)) return;
  multipliers[static_cast<uint8_t>(call.op.precision)](operands.prepare(machine, memory, false), 0, {});
}

Footprints footprints_of(const MatrixCall& call) {
  const MatrixInstruction& op = call.op;
  const MatrixOperands operands(op, call.window());
  Footprint sums{operands.c.range()};
  if (!operands.c_is_dense()) {
    // Only a product of one group can be sliced by columns.
    const bool by_rows = op.slice_axis == isa::SliceAxis::rows;
    const int64_t size = isa::sum_size(op.precision);
    sums.pitch = static_cast<uint32_t>((by_rows ? op.rows : 1) * size * op.columns);
    sums.width = static_cast<uint32_t>((by_rows ? operands.window.rows : 1) * size * operands.window.columns);
  }
  return {sums, {{{operands.a.range()}, {operands.b.range()}, {operands.scales.range()}}}};
}

}  // namespace ipusim::sim
