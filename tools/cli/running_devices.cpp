#include "tools/cli/running_devices.hpp"

#include <nlohmann/json.hpp>

#include "runtime/device/device_pool.hpp"
#include "support/error.hpp"

namespace ipusim::cli {

std::vector<RunningDevice> running_devices(const DeviceOptions& options, int pid, bool each_tile) {
  std::vector<RunningDevice> devices;
  const auto add = [&](const ManagementClient& client) { devices.push_back({client, client.status(each_tile)}); };
  if (!options.socket.empty()) {
    for (const std::string& path : sockets_in(options.socket)) add(ManagementClient::for_socket(path));
    return devices;
  }
  for (const ManagementClient& client : ManagementClient::all()) {
    try {
      add(client);
    } catch (const UnrecoverableError&) {
      // It has ended since it was listed.
    }
  }
  if (pid == 0) return devices;
  std::erase_if(devices, [&](const RunningDevice& device) {
    const auto status = nlohmann::ordered_json::parse(device.status);
    return status["pid"] != pid && status["owner"] != pid;
  });
  if (devices.empty())
    throw UnrecoverableError("process {} neither is nor owns a device; 'ipusim info' lists them", pid);
  return devices;
}

ManagementClient the_running_device(const DeviceOptions& options, int pid) {
  const std::vector<RunningDevice> devices = running_devices(options, pid);
  if (devices.empty())
    throw UnrecoverableError(
        "no device is running; start one with 'ipusim serve', or a job with IPUSIM_WAIT_FOR_DEBUGGER=1");
  if (devices.size() > 1)
    throw InputError("there are {} devices; choose one with --device or --pid, as 'ipusim info' lists them",
                     devices.size());
  return devices.front().client;
}

}  // namespace ipusim::cli
