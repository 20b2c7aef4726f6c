#pragma once

// The subcommands for bringing up a device, a driver or firmware.

#include <functional>

#include "spec/units.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/parser.hpp"

namespace ipusim::cli {

struct InfoCommand {
  /// The process of a private device, or of its owner. Zero selects none.
  int pid = 0;
  bool each_tile = false;
  /// The options name a machine, which is to be started and shown.
  bool start_one = false;
};

struct ResetCommand {
  bool force = false;
};

struct MemtestCommand {};

struct LinktestCommand {
  uint32_t packets = 4096;
};

struct InjectCommand {
  int pid = 0;
  std::string faults;
  bool disarm = false;
};

struct DebugCommand {
  int pid = 0;
  std::string program;
  TilePlace tile;
  /// How many tiles run `program`. Zero is as many as it takes to include `tile`.
  uint32_t tiles = 0;
  /// The TCP port on which to wait for GDB. Without one, GDB is on standard input and output.
  std::optional<uint16_t> port;
  std::string symbols;
  /// The core to debug is the board controller, and not a tile.
  bool board = false;
};

struct ConformanceCommand {
  std::string junit;
  std::string filter;
  std::string driver;
  bool tlm = false;
  bool list = false;
};

int execute(const InfoCommand& command, const DeviceOptions& options, bool json);
int execute(const ResetCommand& command, const DeviceOptions& options, bool json);
int execute(const MemtestCommand& command, const DeviceOptions& options, bool json);
int execute(const LinktestCommand& command, const DeviceOptions& options, bool json);
int execute(const InjectCommand& command, const DeviceOptions& options, bool json);
int execute(const DebugCommand& command, const DeviceOptions& options, bool json);
int execute(const ConformanceCommand& command, const DeviceOptions& options, bool json);

/// Adds a subcommand that has the options of a device and --json. The function runs it, and returns its exit status.
using AddCommand = std::function<Parser(const std::string& name, const std::string& help,
                                        std::function<int(const DeviceOptions&, bool json)>)>;

void add_bring_up_commands(const AddCommand& add);

}  // namespace ipusim::cli
