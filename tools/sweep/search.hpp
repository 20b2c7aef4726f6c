#pragma once

#include "tools/sweep/results.hpp"

namespace ipusim::sweep {

/// The points that a search runs next, which are new and within the limit of area. There are none when it is over.
/// They depend only on the sweep and on the rows so far, so a search that is run again takes the same course.
/// Optuna proposes them, in the Python that goes with `program`. Throws Error if that fails.
std::vector<Point> next_points(const Results& so_far, const std::string& program);

}  // namespace ipusim::sweep
