#pragma once

#include <vector>

#include "sim/units/slice.hpp"
#include "spec/machine/matrix_blocks.hpp"

namespace ipusim::sim {

/// A matrix instruction as read from tile memory, and where its elements are. One whose method is `whole` is given an
/// extension that adds no axis.
struct MatrixInstruction : isa::MatrixOperation, isa::MatrixExtension {
  /// It means something only if `has_weight_scales` is set.
  isa::WeightScales scales{};

  /// Throws Trap unless the instruction is in the tile's memory and well formed.
  MatrixInstruction(const TileMemory& memory, TileAddress address);

  /// How much of the tile's memory it was read from.
  [[nodiscard]] uint32_t stored_bytes() const {
    return sizeof(MatrixOperation) + (method != isa::MatrixMethod::whole ? sizeof(MatrixExtension) : 0) +
           (has_weight_scales != 0 ? sizeof(scales) : 0);
  }
  [[nodiscard]] int64_t depth() const { return int64_t{segments} * taps * segment_depth; }
  /// The rows of `scales` that each group has.
  [[nodiscard]] int64_t scale_rows() const {
    return int64_t{segments} * taps * ceil_div(segment_depth, scales.channels);
  }
  /// Where step k of a row of A is, in elements from the row's start.
  [[nodiscard]] int64_t depth_offset(int64_t k) const;
  /// The elements from the start of a row of A to the end of its farthest run.
  [[nodiscard]] int64_t row_span() const {
    return int64_t{segments - 1} * segment_stride + int64_t{taps - 1} * tap_stride + segment_depth;
  }
  /// Replaces `offsets` with the starts of the window's rows of A, in elements from the start of their group.
  void list_rows(const Window& window, std::vector<int64_t>& offsets) const;

  // These cover all the groups. A and B are whole, and C is only the window's part. There must be a row and a column.
  [[nodiscard]] Extent a_extent() const;
  [[nodiscard]] Extent b_extent() const;
  [[nodiscard]] Extent scales_extent() const;
  [[nodiscard]] Extent c_extent(const Window& window) const;

  [[nodiscard]] BlockedProduct product_of(const Window& window) const;
};

}  // namespace ipusim::sim
