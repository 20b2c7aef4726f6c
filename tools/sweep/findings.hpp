#pragma once

// What a sweep's rows say when they are taken together.

#include "tools/sweep/results.hpp"

namespace ipusim::sweep {

/// Those that the file names. Otherwise they are the rate of items and the energy of one, if the rows have those, or
/// else the time and the energy.
std::vector<std::string> objectives_of(const Results& results);

/// The row's objectives, each with its sign turned so that less is better. It has no value unless the row is `ok` and
/// has them all.
std::optional<std::vector<double>> losses_of(const Row& row, const std::vector<std::string>& objectives);

/// The rows that no other beats in one objective without losing in another. The best in the first objective is first.
std::vector<size_t> pareto_front(const Results& results);

/// Sentences for the user: of keys whose values made no difference, and of points that drew too much power.
std::vector<std::string> warnings_of(const Results& results);

}  // namespace ipusim::sweep
