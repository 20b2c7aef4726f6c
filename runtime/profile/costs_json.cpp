#include "runtime/profile/costs_json.hpp"

#include <nlohmann/json.hpp>

namespace ipusim {

using nlohmann::ordered_json;

ordered_json energy_as_json(const Energy& energy) {
  ordered_json parts = {{"total", energy.total()}};
  for (size_t part = 0; part < energy.parts.size(); ++part)
    parts[std::string(Energy::part_names[part])] = energy.parts[part];
  return parts;
}

ordered_json activity_as_json(const Activity& activity) {
  ordered_json counts = ordered_json::object();
  activity.for_each(
      [&](Count count, int64_t amount) { counts[std::string(count_names[static_cast<size_t>(count)])] = amount; });
  return counts;
}

ordered_json costs_as_json(const Costs& costs) {
  ordered_json area = {{"total", costs.area.total()}};
  for (const auto& [name, part] : costs.area.parts()) area[std::string(name)] = part;
  ordered_json result = {{"energy", energy_as_json(costs.energy)},
                         {"watts", costs.watts},
                         {"chip_watts", costs.chip_watts},
                         {"area_mm2", area}};
  if (costs.warning) result["power_warning"] = *costs.warning;
  return result;
}

}  // namespace ipusim
