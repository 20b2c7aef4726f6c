#pragma once

namespace CLI {
class App;
}

namespace ipusim::cli {

/// Adds `report`; docs/reports.md is the manual.
void add_report_command(CLI::App& app);

}  // namespace ipusim::cli
