#include "spec/machine/keys.hpp"
#include "support/process.hpp"
#include "tools/cli/bring_up_commands.hpp"
#include "tools/cli/target.hpp"

namespace ipusim::cli {

int execute(const ConformanceCommand& command, const DeviceOptions& options, bool json) {
  const bool shared = !options.socket.empty();
  // Two chips, so that the links are checked too.
  const Machine machine = shared ? Machine() : Target(options).machine_with(2);
  replace_process({beside_this_program("ipusim-conformance"),
                   command.list  ? "list"
                   : shared      ? "shared"
                   : command.tlm ? "tlm"
                                 : "private",
                   shared ? options.socket : machine.name, shared ? "" : to_yaml(machine) + to_yaml(machine.setup),
                   std::to_string(options.threads), command.filter, command.driver, command.junit,
                   json ? "json" : "text"});
}

}  // namespace ipusim::cli
