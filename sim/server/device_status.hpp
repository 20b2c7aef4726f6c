#pragma once

#include <nlohmann/json_fwd.hpp>

#include "sim/ipu.hpp"

namespace ipusim::sim {

/// The model's part of the answer to a `status` request. With `each_tile`, it lists the tiles and does not only count
/// them.
nlohmann::json status_of(Ipu& ipu, bool each_tile);

}  // namespace ipusim::sim
