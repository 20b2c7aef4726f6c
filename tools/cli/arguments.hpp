#pragma once

#include <string>

namespace ipusim::cli {

/// $IPUSIM_CONFIG, else mk2.
std::string default_config();

/// Parses the command line and runs its subcommand. Returns the exit status, or throws an Error.
int dispatch(int argc, char** argv);

}  // namespace ipusim::cli
