#pragma once

// What an isa::MatrixMethod decides: the order of the sums, where they are rounded, and the time. The matrix unit and
// the model that checks its RTL share this. Here a BlockedProduct may also have the method `whole`.

#include <vector>

#include "sim/units/kernels.hpp"
#include "spec/machine/matrix_blocks.hpp"

namespace ipusim::sim {

/// Replaces `runs` with the product's depth, in the order in which the unit takes it. The strides are A's, in elements.
/// The last run does not round, since storing the sums does.
void list_depth_runs(const Machine& machine, const BlockedProduct& product, int64_t segment_stride, int64_t tap_stride,
                     std::vector<DepthRun>& runs);

/// `weight_columns` is the columns of the whole operation.
inline int64_t slice_issues(const Machine& machine, const BlockedProduct& product, int64_t weight_columns) {
  if (product.method != isa::MatrixMethod::whole) return blocked_issues(machine, product);
  return matrix_issues(
      machine, {product.precision, product.rows, product.columns, product.segments * product.channels, weight_columns});
}

}  // namespace ipusim::sim
