#pragma once

#include "tools/bench/networks.hpp"
#include "tools/cli/commands.hpp"

namespace ipusim::cli {

/// Does `validate --networks` for these rows. Throws ApplicationError if one fails or is too far from silicon.
void validate_networks(const std::vector<bench::NetworkPoint>& points, RunMode mode, const DeviceOptions& options,
                       bool json);

}  // namespace ipusim::cli
