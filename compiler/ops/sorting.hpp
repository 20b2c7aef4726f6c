#pragma once

/// @file
/// Sorting and top-k selection along an axis.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// The result of `top_k`: the selected elements, and where they came from.
struct Ranked {
  Tensor values;
  /// int32 positions along the axis.
  Tensor indices;
};

/// Returns the `k` greatest or least elements along an axis, best first. Of equal ones the earlier comes first, and a
/// NaN is greater than any number. With `k` as the whole extent, this is a stable sort. Throws InputError if `k` is
/// negative or beyond the extent.
Ranked top_k(Tensor x, int64_t k, int64_t axis, bool greatest = true);

/// The int32 positions in the result of a Sort primitive, as [rows, k].
Tensor sorted_positions(Tensor planes);

}  // namespace ipusim::compiler
