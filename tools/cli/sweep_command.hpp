#pragma once

#include "tools/cli/parser.hpp"

namespace ipusim::cli {

/// Adds `sweep`; docs/sweeps.md is the manual.
void add_sweep_command(Parser parent);

}  // namespace ipusim::cli
