#pragma once

#include "tools/sweep/sweep.hpp"

namespace ipusim::sweep {

/// The arguments of the `ipusim` that runs a point. Throws InputError if its generator can make no model.
std::vector<std::string> arguments_of(const Point& point);

/// Runs a point in a child, which is `program`. Whatever goes wrong with the point becomes the row's reason.
Row run_point(const Point& point, const std::string& program, int threads);

}  // namespace ipusim::sweep
