#pragma once

#include "tools/cli/parser.hpp"

namespace ipusim::cli {

/// Adds `report`; docs/profiles.md is the manual.
void add_report_command(Parser app);

}  // namespace ipusim::cli
