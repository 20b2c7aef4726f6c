#pragma once

/// @file
/// Running totals along an axis. A scan of n elements takes log2(n) steps, each of which reaches twice as far back.

#include <optional>

#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

/// Scans several tensors of one shape together. `combine` must be associative, and gives a total for each tensor.
///
/// The first elements of a step have nothing to be combined with. With an `identity` they are combined with that
/// number, so that a step is one formula over the whole axis. Without one they are passed on untouched, which works
/// for any `combine`.
Tensors running_totals(Tensors values, int64_t axis,
                       const std::function<Tensors(const Tensors& earlier, const Tensors& later)>& combine,
                       std::optional<double> identity = {});
/// As `running_totals`, for one tensor.
Tensor running_total(Tensor x, int64_t axis, const std::function<Tensor(Tensor earlier, Tensor later)>& combine,
                     std::optional<double> identity = {});

/// Returns the running sum along an axis. Totals of narrow floats are kept in float32, and each result is rounded once.
Tensor cumulative_sum(Tensor x, int64_t axis);
/// Returns the running product along an axis, with the precision of `cumulative_sum`.
Tensor cumulative_product(Tensor x, int64_t axis);
/// Returns the logarithm of the running sum of exp(x), without overflow, with the precision of `cumulative_sum`.
Tensor cumulative_log_sum_exp(Tensor x, int64_t axis);

}  // namespace ipusim::compiler
