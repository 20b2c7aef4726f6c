#pragma once

#include "sim/debug/tile_debugger.hpp"

namespace ipusim::sim::gdb {

/// Does what the user has typed after `monitor`, and returns the text to show.
std::string run_monitor_command(TileDebugger& debugger, std::string_view line);

}  // namespace ipusim::sim::gdb
