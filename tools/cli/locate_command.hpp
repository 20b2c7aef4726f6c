#pragma once

#include "tools/cli/parser.hpp"

namespace ipusim::cli {

/// Adds `locate`, which prints where the parts of this installation are; docs/command.md is the manual.
void add_locate_command(Parser parent);

}  // namespace ipusim::cli
