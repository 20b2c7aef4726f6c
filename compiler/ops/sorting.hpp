#pragma once

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

struct Ranked {
  Tensor values;
  /// int32 positions along the axis.
  Tensor indices;
};

/// The `k` greatest or least elements along an axis, best first. Of equal ones the earlier comes first, and a NaN is
/// greater than any number. With `k` as the whole extent, this is a stable sort.
Ranked top_k(Tensor x, int64_t k, int64_t axis, bool greatest = true);

/// The int32 positions in the result of a Sort primitive, as [rows, k].
Tensor sorted_positions(Tensor planes);

}  // namespace ipusim::compiler
