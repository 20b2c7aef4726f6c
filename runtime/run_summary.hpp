#pragma once

/// @file
/// A short text report of a run's counters.

#include <fmt/format.h>

#include "spec/costs/costs.hpp"

namespace ipusim {

/// Returns lines for a person to read: a run's simulated time, where its cycles went, and its energy.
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
  const Costs costs = costs_of(machine, counters);
  text += fmt::format("energy          {}, at {:.1f} W{}{}\n", format_joules(costs.energy.total()), costs.watts,
                      counters.activity[Count::chip_cycles] > total ? " for all the chips" : "",
                      costs.warning ? "; a chip is above its limit" : "");
  return text;
}

}  // namespace ipusim
