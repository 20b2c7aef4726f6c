#pragma once

#include <fmt/format.h>

#include "spec/counters.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim {

/// Lines for a person to read: a run's simulated time, and where its cycles went.
inline std::string summarize(const RunCounters& counters, const Machine& machine) {
  const int64_t total = counters.total().value;
  std::string text = fmt::format("simulated time  {:.1f} us on {}\ncycles          {}\n",
                                 1e6 * machine.seconds(counters.total()), machine.name, total);
  const auto part = [&](std::string_view name, Cycles cycles) {
    const double share = static_cast<double>(cycles.value) / static_cast<double>(std::max<int64_t>(total, 1));
    text +=
        fmt::format("  {:<14}{:>{}} {:>4.0f}%\n", name, cycles.value, fmt::formatted_size("{}", total), 100 * share);
  };
  part("compute", counters.compute);
  part("exchange", counters.exchange);
  part("sync", counters.sync);
  part("host", counters.host);
  return text;
}

}  // namespace ipusim
