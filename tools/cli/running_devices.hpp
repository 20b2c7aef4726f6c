#pragma once

#include "runtime/device/management_client.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/outcome.hpp"

namespace ipusim::cli {

struct RunningDevice {
  ManagementClient client;
  Json status;
};

/// Those that --device or --pid names, or else all of the user's. Throws UnrecoverableError if a named one is not
/// there.
std::vector<RunningDevice> running_devices(const DeviceOptions& options, int pid, bool each_tile = false);
/// The same, but throws InputError if there are several, or UnrecoverableError if there is none.
ManagementClient the_running_device(const DeviceOptions& options, int pid);

}  // namespace ipusim::cli
