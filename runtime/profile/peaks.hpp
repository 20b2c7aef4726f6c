#pragma once

#include "spec/costs/mac_counts.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim {

/// The peak that applies to some work, and the cycles that a whole chip would take for that work at the peak.
struct PeakTime {
  /// It is empty if neither unit has any of the work.
  std::string_view name;
  double cycles = 0;
};

/// Work that has multiply-adds is measured by those alone, against the rates of their formats. Other work is measured
/// against the vector unit's width.
inline PeakTime peak_time_of(const Machine& machine, const Activity& activity) {
  const auto cycles_at = [&](Count count, double each_cycle) {
    return static_cast<double>(activity[count]) / (each_cycle * static_cast<double>(machine.chip.tiles));
  };
  PeakTime peak;
  double longest = 0;
  for (const MacCount& macs : mac_counts) {
    if (activity[macs.count] == 0) continue;
    const double cycles = cycles_at(macs.count, static_cast<double>(isa::form_of(macs.form).rate(machine.matrix)));
    peak.cycles += cycles;
    if (cycles > longest) peak.name = macs.peak_name;
    longest = std::max(longest, cycles);
  }
  if (peak.cycles > 0) return peak;

  const Machine::Vector& unit = machine.vector;
  const double words = static_cast<double>(unit.bytes_per_issue) / 4;
  // The counts do not tell the kinds of function apart, so the quickest rate stands for them all.
  const double functions = 2 * words / static_cast<double>(std::min(unit.function_issues, unit.half_function_issues));
  peak.cycles = cycles_at(Count::vector_words, words) + cycles_at(Count::vector_halves, 2 * words) +
                cycles_at(Count::vector_functions, functions);
  if (peak.cycles > 0) peak.name = "vector unit";
  return peak;
}

}  // namespace ipusim
