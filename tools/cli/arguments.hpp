#pragma once

#include <string>

namespace ipusim::cli {

/// The machine to use when no option names one: that of IPUSIM_CONFIG, or else mk2.
std::string default_config();

/// Parses the command line and runs its subcommand. Returns the exit status, or throws an Error.
int dispatch(int argc, char** argv);

}  // namespace ipusim::cli
