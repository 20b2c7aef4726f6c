#pragma once

#include <optional>
#include <string>

#include "spec/costs/area.hpp"
#include "spec/costs/energy.hpp"
#include "spec/counters.hpp"

namespace ipusim {

/// What a run cost; docs/energy.md is the manual.
struct Costs {
  /// Of all the chips that took part.
  Energy energy;
  /// Their mean power together, and that of the one chip that drew the most.
  double watts = 0;
  double chip_watts = 0;
  /// Of one chip.
  ChipArea area;
  /// It has a value, for the user to read, if that chip drew more than `power.limit`.
  std::optional<std::string> warning;
};

Costs costs_of(const Machine& machine, const RunCounters& counters);

/// The costs of one of a run's batches in steady state, in which one follows another every `period` cycles. That leaves
/// out the idle power of the time in which pipelines fill and drain.
Costs steady_costs_of(const Machine& machine, const RunCounters& counters, int64_t batches, double period);

/// Such as "12.3 mJ".
std::string format_joules(double joules);

}  // namespace ipusim
