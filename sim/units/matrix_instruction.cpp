#include "sim/units/matrix_instruction.hpp"

namespace ipusim::sim {
namespace {

/// No count or stride is more than this, and neither is the depth, so no address can overflow 64 bits.
constexpr uint32_t largest_field = 1 << 24;

bool has_valid_weights(const MatrixInstruction& op) {
  const isa::MatrixForm& form = isa::form_of(op.precision);
  const NumberFormat& weights = format_of(form.weights);
  if (!form.takes_scale()) return op.exponent == 0 && op.has_weight_scales == 0 && (op.b & (weights.bytes() - 1)) == 0;
  if (std::abs(op.exponent) > isa::max_matrix_exponent || (weights.is_packed() && op.segment_depth % 2 != 0))
    return false;
  const isa::WeightScales& scales = op.scales;
  return op.has_weight_scales == 0 ||
         (scales.channels > 0 && static_cast<uint8_t>(scales.type) < isa::element_type_count &&
          isa::is_float(scales.type) && (scales.address & (isa::size_of(scales.type) - 1)) == 0);
}

bool is_valid(const MatrixInstruction& op) {
  if (static_cast<uint8_t>(op.precision) >= isa::matrix_form_count || op.method >= isa::matrix_method_count)
    return false;
  const auto last_axis = op.method == isa::MatrixMethod::whole ? isa::SliceAxis::columns : isa::SliceAxis::rows;
  const uint64_t runs = uint64_t{op.segments} * op.taps;
  const uint32_t taps = op.taps;
  return op.slice_axis <= last_axis && has_valid_weights(op) &&
         std::min({op.line_rows, op.plane_rows, op.groups, op.segments, taps, op.segment_depth}) > 0 &&
         std::max({op.rows, op.columns, op.groups, op.row_stride, op.line_stride, op.plane_stride, op.segment_stride,
                   op.tap_stride, op.group_stride}) <= largest_field &&
         runs <= largest_field && runs * op.segment_depth <= largest_field &&
         (op.a & (isa::operand_size(op.precision) - 1)) == 0 && (op.c & (isa::sum_size(op.precision) - 1)) == 0;
}

/// The start of the farthest among the first `rows` of a plane. It ends the last line, or else the last full one.
int64_t farthest_in_plane(const MatrixInstruction& op, uint32_t rows) {
  if (rows <= op.line_rows) return int64_t{rows - 1} * op.row_stride;
  const int64_t line = (rows - 1) / op.line_rows;
  return std::max(line * op.line_stride + int64_t{(rows - 1) % op.line_rows} * op.row_stride,
                  (line - 1) * op.line_stride + int64_t{op.line_rows - 1} * op.row_stride);
}

int64_t farthest_row(const MatrixInstruction& op) {
  if (op.rows <= op.plane_rows) return farthest_in_plane(op, op.rows);
  const int64_t plane = (op.rows - 1) / op.plane_rows;
  return std::max(plane * op.plane_stride + farthest_in_plane(op, (op.rows - 1) % op.plane_rows + 1),
                  (plane - 1) * op.plane_stride + farthest_in_plane(op, op.plane_rows));
}

/// The bytes of so many groups. Two factors above this limit would overflow, and one is already beyond any tile.
int64_t bytes_of_groups(int64_t groups, int64_t group_bytes) {
  return groups * std::min(group_bytes, int64_t{1} << 32);
}

}  // namespace

MatrixInstruction::MatrixInstruction(const TileMemory& memory, TileAddress address)
    : isa::MatrixOperation(fetch_operation<isa::MatrixOperation>(memory, address)),
      isa::MatrixExtension(
          method == isa::MatrixMethod::whole
              ? isa::MatrixExtension{.plane_rows = largest_field, .taps = 1, .groups = 1}
              : fetch_operation<isa::MatrixExtension>(memory, TileAddress{address.value + sizeof(MatrixOperation)})) {
  if (has_weight_scales != 0) {
    scales = fetch_operation<isa::WeightScales>(
        memory, TileAddress{address.value + sizeof(MatrixOperation) + sizeof(MatrixExtension)});
  }
  if (!is_valid(*this)) throw Trap(FaultCause::bad_operation, address.value);
}

int64_t MatrixInstruction::depth_offset(int64_t k) const {
  const int64_t run = k / segment_depth;
  return run / taps * segment_stride + run % taps * tap_stride + k % segment_depth;
}

void MatrixInstruction::list_rows(const Window& window, std::vector<int64_t>& offsets) const {
  offsets.resize(static_cast<size_t>(window.rows));
  const auto first = static_cast<uint32_t>(window.first_row);
  uint32_t in_plane = first % plane_rows;
  int64_t plane = first / plane_rows;
  int64_t line = in_plane / line_rows;
  int64_t place = in_plane % line_rows;
  for (int64_t& offset : offsets) {
    offset = plane * plane_stride + line * line_stride + place * row_stride;
    if (++in_plane == plane_rows) {
      ++plane;
      line = place = in_plane = 0;
    } else if (++place == line_rows) {
      ++line;
      place = 0;
    }
  }
}

Extent MatrixInstruction::a_extent() const {
  const int64_t elements = int64_t{groups - 1} * group_stride + farthest_row(*this) + row_span();
  return {a, a + elements * isa::operand_size(precision)};
}

Extent MatrixInstruction::b_extent() const {
  return {b, b + bytes_of_groups(groups, isa::weight_bytes(precision, depth() * columns))};
}

Extent MatrixInstruction::scales_extent() const {
  return {scales.address, scales.address + bytes_of_groups(groups, scale_rows() * columns * isa::size_of(scales.type))};
}

Extent MatrixInstruction::c_extent(const Window& window) const {
  const int64_t size = isa::sum_size(precision);
  const int64_t begin = c + (window.first_row * columns + window.first_column) * size;
  return {begin, begin + bytes_of_groups(groups - 1, size * rows * columns) +
                     ((window.rows - 1) * columns + window.columns) * size};
}

BlockedProduct MatrixInstruction::product_of(const Window& window) const {
  return {.precision = precision,
          .method = static_cast<isa::MatrixMethod>(method),
          .groups = groups,
          .rows = window.rows,
          .columns = window.columns,
          .segments = segments,
          .taps = taps,
          .channels = segment_depth,
          .line_rows = std::min(line_rows, plane_rows),
          .row_taps = taps_moved(row_stride, tap_stride),
          .scale_bytes = has_weight_scales != 0 ? isa::size_of(scales.type) : 0,
          .scale_channels = scales.channels};
}

}  // namespace ipusim::sim
