#pragma once

namespace ipusim::cli {

/// Parses the command line and runs its subcommand. Returns the exit status, or throws an Error.
int dispatch(int argc, char** argv);

}  // namespace ipusim::cli
