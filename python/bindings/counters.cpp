#include "python/bindings/counters.hpp"

#include <nanobind/stl/tuple.h>

#include "python/bindings/casters.hpp"
#include "spec/costs/costs.hpp"

namespace ipusim::python {
namespace {

/// Calls `visit(name, value)` for each member of the counters.
template <typename Counters, typename Visit>
void for_each_counter(Counters& counters, Visit visit) {
  visit("compute", counters.compute.value);
  visit("exchange", counters.exchange.value);
  visit("sync", counters.sync.value);
  visit("host", counters.host.value);
  visit("syncs", counters.syncs);
  visit("exchange_bytes", counters.exchange_bytes);
  visit("chip_picojoules", counters.chip_picojoules);
  for (size_t count = 0; count < count_names.size(); ++count)
    visit(count_names[count], counters.activity.amounts[count]);
}

using Amounts = std::vector<std::pair<std::string_view, double>>;

/// The energy, the two powers, the area and the warning. With a `period`, they are of one of so many batches.
std::tuple<Amounts, double, double, Amounts, std::optional<std::string>> costs_for_python(
    const Machine& machine, const NamedCounters& named, int64_t batches, std::optional<double> period) {
  RunCounters counters;
  for_each_counter(counters, [&](std::string_view name, int64_t& value) { value = named.at(std::string(name)); });
  const Costs costs = period ? steady_costs_of(machine, counters, batches, *period) : costs_of(machine, counters);
  Amounts energy = {{"total", costs.energy.total()}}, area = {{"total", costs.area.total()}};
  for (size_t part = 0; part < Energy::part_names.size(); ++part)
    energy.emplace_back(Energy::part_names[part], costs.energy.parts[part]);
  for (const auto& part : costs.area.parts()) area.push_back(part);
  return {energy, costs.watts, costs.chip_watts, area, costs.warning};
}

}  // namespace

NamedCounters by_name(const RunCounters& counters) {
  NamedCounters named = {{"total", counters.total().value}};
  for_each_counter(counters, [&](std::string_view name, int64_t value) { named.emplace(name, value); });
  return named;
}

void bind_costs(nb::module_& module) {
  module.def("costs", &costs_for_python, "machine"_a, "counters"_a, "batches"_a = 1, "period"_a = nb::none());
}

}  // namespace ipusim::python
