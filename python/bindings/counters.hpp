#pragma once

#include <map>
#include <string>

#include "spec/counters.hpp"

namespace ipusim::python {

/// A run's cycles and counts as Python has them. The counters of several runs may be added up, key by key.
using NamedCounters = std::map<std::string, int64_t>;

NamedCounters by_name(const RunCounters& counters);

}  // namespace ipusim::python
