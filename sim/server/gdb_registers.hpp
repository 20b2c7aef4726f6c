#pragma once

#include "sim/debug/tile_debugger.hpp"

// A tile's registers, as GDB numbers and names them.
namespace ipusim::sim::gdb {

/// The target description, in XML.
std::string describe_registers(DebuggableCore& core);
/// Answers a packet g, G, p or P for one context. Throws Refusal.
std::string access_registers(TileDebugger& debugger, uint32_t context, char command, std::string_view arguments);

}  // namespace ipusim::sim::gdb
