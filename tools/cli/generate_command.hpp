#pragma once

#include "tools/cli/parser.hpp"

namespace ipusim::cli {

/// Adds `generate`; docs/networks.md is the manual.
void add_generate_command(Parser parent);

}  // namespace ipusim::cli
