#pragma once

#include <CLI/CLI.hpp>

namespace ipusim::cli {

/// Adds the `completion` subcommand, and an example to the help of each. Call it after adding all the others.
void complete_help(CLI::App& app);

}  // namespace ipusim::cli
