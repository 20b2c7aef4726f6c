#pragma once

// Energy, area and activity as they stand in a profile and in the command's JSON.

#include <nlohmann/json_fwd.hpp>

#include "spec/costs/costs.hpp"

namespace ipusim {

/// An object with `total` and every part.
nlohmann::ordered_json energy_as_json(const Energy& energy);
/// An object with the counts that are not 0.
nlohmann::ordered_json activity_as_json(const Activity& activity);
/// An object with `energy`, `watts`, `chip_watts` and `area_mm2`, and with `power_warning` if there is one.
nlohmann::ordered_json costs_as_json(const Costs& costs);

}  // namespace ipusim
