#pragma once

#include "runtime/device/management_client.hpp"
#include "tools/cli/commands.hpp"

namespace ipusim::cli {

struct RunningDevice {
  ManagementClient client;
  /// The device's answer to a request for its status, as JSON text.
  std::string status;
};

/// The devices that --device or --pid names, or else all of the user's. Throws UnrecoverableError if a named one is not
/// there.
std::vector<RunningDevice> running_devices(const DeviceOptions& options, int pid, bool each_tile = false);
/// The one device that `running_devices` finds. Throws InputError if there are several, or UnrecoverableError if there
/// is none.
ManagementClient the_running_device(const DeviceOptions& options, int pid);

}  // namespace ipusim::cli
