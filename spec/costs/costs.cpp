#include "spec/costs/costs.hpp"

#include <fmt/format.h>

#include "spec/machine/quantity.hpp"

namespace ipusim {

Costs costs_of(const Machine& machine, const RunCounters& counters) {
  return steady_costs_of(machine, counters, 1, static_cast<double>(counters.total().value));
}

Costs steady_costs_of(const Machine& machine, const RunCounters& counters, int64_t batches, double period) {
  const EnergyModel model(machine);
  Costs costs{.energy = model.of(counters.activity), .area = area_of(machine)};
  const int64_t cycles = counters.total().value;
  if (cycles == 0 || period <= 0) return costs;

  const double share_of_work = 1 / static_cast<double>(batches), share_of_time = period / static_cast<double>(cycles);
  for (size_t part = 0; part < costs.energy.parts.size(); ++part)
    costs.energy.parts[part] *= part == Energy::idle ? share_of_time : share_of_work;
  const double seconds = period * machine.seconds(Cycles{1});
  const double idle = model.joules(Count::chip_cycles, cycles);
  const double working = static_cast<double>(counters.chip_picojoules) / 1e12 - idle;
  costs.watts = costs.energy.total() / seconds;
  costs.chip_watts = (working * share_of_work + idle * share_of_time) / seconds;
  if (costs.chip_watts > static_cast<double>(machine.power.limit) / 1e6) {
    costs.warning = fmt::format(
        "a chip draws {:.1f} W, and power.limit is {}; a real one would slow down, which the model does not",
        costs.chip_watts, format_quantity(machine.power.limit, Dimension::power));
  }
  return costs;
}

std::string format_joules(double joules) {
  constexpr std::array units = {"J", "mJ", "uJ", "nJ", "pJ"};
  size_t unit = 0;
  for (; unit + 1 < units.size() && joules > 0 && joules < 1; ++unit) joules *= 1000;
  return fmt::format("{:.{}f} {}", joules, joules < 10 ? 2 : joules < 100 ? 1 : 0, units[unit]);
}

}  // namespace ipusim
