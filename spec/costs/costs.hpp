#pragma once

/// @file
/// Estimates of a run's energy and power, and of a chip's area.

#include <optional>
#include <string>

#include "spec/costs/area.hpp"
#include "spec/costs/energy.hpp"
#include "spec/counters.hpp"

namespace ipusim {

/// What a run cost; docs/energy.md is the manual.
struct Costs {
  /// The energy of all the chips that took part.
  Energy energy;
  /// The mean power of those chips together.
  double watts = 0;
  /// The mean power of the chip that drew the most.
  double chip_watts = 0;
  /// The area of one chip.
  ChipArea area;
  /// A message for the user, if a chip drew more than the machine's `power.limit`.
  std::optional<std::string> warning;
};

/// Estimates the costs of a run from the counters that it returned.
Costs costs_of(const Machine& machine, const RunCounters& counters);

/// The costs of one of a run's batches in steady state, in which one follows another every `period` cycles. That leaves
/// out the idle power of the time in which pipelines fill and drain.
Costs steady_costs_of(const Machine& machine, const RunCounters& counters, int64_t batches, double period);

/// Returns text such as "12.3 mJ".
std::string format_joules(double joules);

}  // namespace ipusim
