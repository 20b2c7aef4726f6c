#include "sim/units/matrix_unit.hpp"

#include <array>
#include <utility>
#include <vector>

#include "sim/units/conversion.hpp"
#include "sim/units/float_traps.hpp"
#include "sim/units/kernels.hpp"
#include "spec/float_bits.hpp"
#include "spec/machine/timing.hpp"

namespace ipusim::sim {
namespace {

using isa::MatrixOperation;

/// Host memory that a thread reuses from one instruction to the next.
struct Workspace {
  std::vector<const float*> a_rows;
  std::vector<float> a, b, c;
};
thread_local Workspace workspace;

bool well_formed(const MatrixOperation& op, const NumberFormat& operands, const NumberFormat& sums) {
  constexpr uint32_t most = 1 << 24;
  return op.slice_axis <= isa::SliceAxis::columns && op.line_rows > 0 &&
         std::max({op.rows, op.columns, op.row_stride, op.line_stride, op.segment_stride}) <= most && op.segments > 0 &&
         op.segment_depth > 0 && uint64_t{op.segments} * op.segment_depth <= most &&
         (op.a | op.b) % operands.bytes() == 0 && op.c % sums.bytes() == 0;
}

/// Where a row of A starts, in elements.
int64_t row_offset(const MatrixOperation& op, int64_t row) {
  if (row < op.line_rows) return row * op.row_stride;
  return row / op.line_rows * op.line_stride + row % op.line_rows * op.row_stride;
}

Extent a_extent(const MatrixOperation& op, int64_t size) {
  // The farthest row ends the last line, or else the last full one.
  const int64_t last_full = op.rows <= op.line_rows ? 0 : op.rows - op.rows % op.line_rows - 1;
  Extent extent{op.a,
                op.a + (std::max(row_offset(op, op.rows - 1), row_offset(op, last_full)) + op.segment_depth) * size};
  extent.repeat(op.segments, op.segment_stride * size);
  return extent;
}

/// Converts a matrix of narrow floats into `buffer`, and returns where it starts there.
float* widened(const NumberFormat& format, const std::byte* matrix, int64_t bytes, std::vector<float>& buffer) {
  const auto count = static_cast<size_t>(bytes / format.bytes());
  buffer.resize(std::max(buffer.size(), count + TileMemory::slack_bytes));
  // Products are often small, so float16 goes straight to its SIMD kernel.
  if (format.type == DataType::float16) {
    vector_kernels().widen_halves(reinterpret_cast<const uint16_t*>(matrix), buffer.data(), count);
  } else {
    load_lanes({const_cast<std::byte*>(matrix), 1, format.element}, true,
               {reinterpret_cast<uint32_t*>(buffer.data()), count});
  }
  return buffer.data();
}

/// Rounds a row of sums to a narrow float format.
void store_narrowed(const NumberFormat& format, float* sums, std::byte* row, size_t count) {
  if (format.type == DataType::float16)
    return vector_kernels().narrow_to_halves(sums, reinterpret_cast<uint16_t*>(row), count);
  store_lanes({reinterpret_cast<uint32_t*>(sums), count}, true, {row, 1, format.element}, nullptr);
}

void list_rows(const MatrixOperation& op, const Window& window, const float* a, std::vector<const float*>& rows) {
  rows.resize(static_cast<size_t>(window.rows));
  size_t line = static_cast<uint32_t>(window.first_row) / op.line_rows;
  size_t place = static_cast<uint32_t>(window.first_row) % op.line_rows;
  for (const float*& row : rows) {
    row = a + line * op.line_stride + place * op.row_stride;
    if (++place < op.line_rows) continue;
    place = 0;
    ++line;
  }
}

/// An infinity or NaN among the operands of a slice excuses all its results.
[[gnu::noinline]] FloatWatch watch_operands(const MatrixProduct& product, uint32_t traps, const NumberFormat& sums) {
  FloatWatch watch(traps, sums);
  const size_t depth = product.segments * product.segment_depth;
  for (size_t row = 0; row < product.rows; ++row) {
    for (size_t k = 0; k < depth; ++k) {
      watch.read(product.a_rows[row][k / product.segment_depth * product.segment_stride + k % product.segment_depth]);
    }
    for (size_t i = 0; product.accumulate && i < product.columns; ++i)
      watch.read(product.c[row * product.c_stride + i]);
  }
  for (size_t k = 0; k < depth; ++k) {
    for (size_t i = 0; i < product.columns; ++i) watch.read(product.b[k * product.b_stride + i]);
  }
  return watch;
}

[[gnu::noinline]] void multiply_watched(const MatrixProduct& product, uint32_t traps, const NumberFormat& sums) {
  const FloatWatch watch = watch_operands(product, traps, sums);
  multiply(product);
  for (size_t row = 0; row < product.rows; ++row) {
    for (size_t i = 0; i < product.columns; ++i) watch.wrote(product.c[row * product.c_stride + i]);
  }
}

/// Packs a slice's operands, which start at these bytes.
[[gnu::noinline]] blocks::AmpRequest request_for(const MatrixOperation& op, const Window& window, const std::byte* a,
                                                 const std::byte* b, const std::byte* c) {
  const auto element = [](const std::byte* matrix, int64_t index, int32_t size) {
    uint32_t bits = 0;
    std::memcpy(&bits, matrix + index * size, size);
    return bits;
  };
  const int32_t size = isa::operand_size(op.precision);
  blocks::AmpRequest request{op.precision,
                             op.accumulate != 0,
                             static_cast<uint32_t>(window.rows),
                             static_cast<uint32_t>(window.columns),
                             op.segments * op.segment_depth,
                             op.columns};
  for (int64_t i = 0; i < window.rows; ++i) {
    for (int64_t k = 0; k < request.depth; ++k) {
      const int64_t along_row = k / op.segment_depth * op.segment_stride + k % op.segment_depth;
      request.a.push_back(element(a, row_offset(op, window.first_row + i) + along_row, size));
    }
    for (int64_t j = 0; j < window.columns; ++j)
      request.c.push_back(element(c, i * op.columns + j, isa::sum_size(op.precision)));
  }
  for (int64_t k = 0; k < request.depth; ++k) {
    for (int64_t j = 0; j < window.columns; ++j)
      request.b.push_back(element(b, k * op.columns + window.first_column + j, size));
  }
  return request;
}

[[gnu::noinline]] void store_results(const MatrixOperation& op, const Window& window, std::span<const uint32_t> results,
                                     const FloatWatch& watch, std::byte* c) {
  const NumberFormat& sums = format_of(isa::form_of(op.precision).sums);
  const int32_t size = sums.bytes();
  for (int64_t i = 0; i < std::ssize(results); ++i) {
    watch.wrote(decode_float(sums, results[i]));
    std::memcpy(c + (i / window.columns * op.columns + i % window.columns) * size, &results[i], size);
  }
}

/// This is compiled once for each form, so that no instruction has to look its formats up.
template <isa::MatrixPrecision code>
[[gnu::flatten]] int64_t execute_in_form(const Machine& machine, TileMemory& memory, const MatrixOperation& op,
                                         TileAddress address, Slice slice, uint32_t float_traps,
                                         blocks::Block<blocks::AmpRequest>* datapath, Cycles cycle) {
  constexpr const NumberFormat& operands = format_of(isa::form_of(code).operands);
  constexpr const NumberFormat& sums = format_of(isa::form_of(code).sums);
  if (!well_formed(op, operands, sums)) throw Trap(FaultCause::bad_operation, address.value);
  const Window window(op.rows, op.columns, op.slice_axis, slice);
  if (window.empty()) return 0;

  const int64_t depth = int64_t{op.segments} * op.segment_depth;
  const int64_t sum_size = sums.bytes();
  const Extent a = a_extent(op, operands.bytes());
  const Extent b{op.b, op.b + depth * op.columns * operands.bytes()};
  Extent c{op.c + (window.first_row * op.columns + window.first_column) * sum_size};
  c.end = c.begin + ((window.rows - 1) * op.columns + window.columns) * sum_size;
  const std::byte* a_bytes = memory.readable(a.begin, a.bytes());
  const std::byte* b_bytes = memory.readable(b.begin, b.bytes());
  std::byte* c_bytes = memory.writable(c.begin, c.bytes());
  if (c.overlaps(a) || c.overlaps(b)) throw Trap(FaultCause::bad_operation, address.value);

  Workspace& space = workspace;
  const auto as_floats = [&](const std::byte* matrix, const Extent& extent, std::vector<float>& buffer) {
    return operands.is_narrow_float() ? widened(operands, matrix, extent.bytes(), buffer)
                                      : reinterpret_cast<const float*>(matrix);
  };
  const bool narrow_sums = sums.is_narrow_float();
  list_rows(op, window, as_floats(a_bytes, a, space.a), space.a_rows);
  const MatrixProduct product{
      .a_rows = space.a_rows.data(),
      .b = as_floats(b_bytes, b, space.b) + window.first_column,
      .c = narrow_sums ? widened(sums, c_bytes, c.bytes(), space.c) : reinterpret_cast<float*>(c_bytes),
      .rows = static_cast<size_t>(window.rows),
      .columns = static_cast<size_t>(window.columns),
      .segments = op.segments,
      .segment_depth = op.segment_depth,
      .segment_stride = op.segment_stride,
      .b_stride = op.columns,
      .c_stride = op.columns,
      .accumulate = op.accumulate != 0};
  if (datapath != nullptr) [[unlikely]] {
    // Windows that overlap can make A far larger than the tile.
    constexpr int64_t most_elements = 1 << 26;
    if (window.rows * depth > most_elements) throw Trap(FaultCause::bad_operation, address.value);
    const blocks::Response response = datapath->transact(request_for(op, window, a_bytes, b_bytes, c_bytes), cycle);
    store_results(op, window, response.data, watch_operands(product, float_traps, sums), c_bytes);
    return response.time;
  }
  if (FloatWatch::enabled(float_traps)) {
    multiply_watched(product, float_traps, sums);
  } else {
    multiply(product);
  }
  for (size_t row = 0; narrow_sums && row < product.rows; ++row) {
    const size_t offset = row * op.columns;
    store_narrowed(sums, product.c + offset, c_bytes + offset * sum_size, product.columns);
  }
  return matrix_issues(machine, {code, window.rows, window.columns, depth, op.columns});
}

template <uint8_t... codes>
constexpr auto executors_of(std::integer_sequence<uint8_t, codes...> /*codes*/) {
  return std::array{&execute_in_form<isa::MatrixPrecision{codes}>...};
}

}  // namespace

int64_t execute_matrix(const Machine& machine, TileMemory& memory, TileAddress address, Slice slice,
                       uint32_t float_traps, blocks::Block<blocks::AmpRequest>* datapath, Cycles cycle) {
  static constexpr auto executors = executors_of(std::make_integer_sequence<uint8_t, isa::matrix_form_count>());
  const auto op = fetch_operation<MatrixOperation>(memory, address);
  const auto code = static_cast<uint8_t>(op.precision);
  if (code >= executors.size()) throw Trap(FaultCause::bad_operation, address.value);
  return executors[code](machine, memory, op, address, slice, float_traps, datapath, cycle);
}

}  // namespace ipusim::sim
