#pragma once

#include "tools/cli/parser.hpp"

namespace ipusim::cli {

/// Adds the `completion` subcommand, and an example to the help of each. Call it after adding all the others.
void complete_help(Parser app);

}  // namespace ipusim::cli
