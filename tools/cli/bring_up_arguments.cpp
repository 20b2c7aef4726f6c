#include <fmt/core.h>

#include "spec/machine/quantity.hpp"
#include "spec/mailbox.hpp"
#include "tools/cli/bring_up_commands.hpp"

namespace ipusim::cli {
namespace {

template <typename Command>
std::pair<Parser, Command&> add_command(const AddCommand& add, const std::string& name, const std::string& help) {
  const auto command = std::make_shared<Command>();
  return {
      add(name, help, [command](const DeviceOptions& options, bool json) { return execute(*command, options, json); }),
      *command};
}

void add_pid(Parser app, int& pid) {
  app.add_count("--pid", pid, 1, std::numeric_limits<int>::max(), "Use the device that is, or belongs to, this process")
      .excludes({"--device", "--config", "--set"});
}

void add_info(const AddCommand& add) {
  auto [app, command] =
      add_command<InfoCommand>(add, "info", "List the running devices, their owners and their tiles' states");
  add_pid(app, command.pid);
  app.add_flag("--tiles", command.each_tile, "List each tile that is in use");
  for (const char* name : {"--config", "--set"}) app.option(name).note_use(command.start_one);
}

void add_inject(const AddCommand& add) {
  auto [app, command] = add_command<InjectCommand>(add, "inject", "Have a running device fail, now or later");
  add_pid(app, command.pid);
  app.add_option("faults", command.faults, "A fault or a list of them, such as '{kind: hung_tile, cycle: 1000}'")
      .type_name("YAML");
  app.add_flag("--disarm", command.disarm, "First forget the faults to come, and mend stuck bits");
}

void add_debug(const AddCommand& add) {
  auto [app, command] =
      add_command<DebugCommand>(add, "debug", "Serve GDB for one tile: in GDB, 'target remote | ipusim debug'");
  add_pid(app, command.pid);
  app.add_option("program", command.program, "FILE.elf to run, stopped at its entry; with --symbols, PROGRAM.ipux")
      .type_name("FILE")
      .excludes({"--pid"});
  app.add_function(
         "--tile", [&tile = command.tile](const std::string& text) { tile = parse_tile_place(text); },
         "The tile to debug (default: 0:0)")
      .type_name("CHIP:TILE");
  app.add_count("--tiles", command.tiles, 1, std::numeric_limits<uint16_t>::max(),
                "Run the program on the first so many tiles")
      .needs("program");
  app.add_count("--port", command.port, 0, std::numeric_limits<uint16_t>::max(),
                "Wait for GDB on this port of 127.0.0.1, which any local user can reach; 0 picks one");
  app.add_option("--symbols", command.symbols, "Only write the tiles' firmware there, for GDB to read")
      .type_name("OUT.elf");
  app.add_flag("--board", command.board, "Debug the board controller, or with --symbols write its firmware")
      .excludes({"--tile", "program"});
}

void add_conformance(const AddCommand& add) {
  auto [app, command] = add_command<ConformanceCommand>(add, "conformance",
                                                        "Check a device and a driver against the programmer's manual");
  app.add_option("--junit", command.junit, "Write the results there, as JUnit XML").type_name("FILE");
  app.add_option("--filter", command.filter, "Only the requirements whose names contain this; * and ? are wildcards")
      .type_name("PATTERN");
  app.add_option("--driver", command.driver, "Test this driver and not the built-in one").type_name("PLUGIN.so");
  app.add_flag("--tlm", command.tlm, "Put the model in the driver's process, behind TLM sockets")
      .excludes({"--device"});
  app.add_flag("--list", command.list, "Only list the requirements and their sections");
}

}  // namespace

void add_bring_up_commands(const AddCommand& add) {
  add_info(add);
  auto [reset_app, reset] = add_command<ResetCommand>(add, "reset", "Reset a device's controller, chips and links");
  reset_app.add_flag("--force", reset.force, "Take it from its owner").needs("--device");
  add_command<MemtestCommand>(add, "memtest", "Test every tile's memory");
  auto [link_app, linktest] = add_command<LinktestCommand>(add, "linktest", "Test every link between chips");
  link_app.add_count("--packets", linktest.packets, 1, max_probe_packets,
                     fmt::format("Packets each way (default: {})", linktest.packets));
  add_inject(add);
  add_debug(add);
  add_conformance(add);
}

}  // namespace ipusim::cli
