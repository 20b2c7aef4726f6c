#pragma once

#include <fmt/format.h>

#include "spec/costs/costs.hpp"

namespace ipusim::cli {

/// Says so on standard error if a chip drew more than its limit. `subject` names the run among several.
inline void warn_of_power(const Costs& costs, std::string_view subject = {}) {
  if (costs.warning) fmt::print(stderr, "warning: {}{}{}\n", subject, subject.empty() ? "" : ": ", *costs.warning);
}

}  // namespace ipusim::cli
