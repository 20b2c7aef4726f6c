#pragma once

namespace CLI {
class App;
}

namespace ipusim::cli {

/// Adds `sweep` and `generate`; docs/sweeps.md is the manual.
void add_sweep_commands(CLI::App& app);

}  // namespace ipusim::cli
