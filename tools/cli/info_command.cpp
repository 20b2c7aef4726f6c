// The subcommands that reach a device through its management socket, and leave it to its owner.

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <fstream>

#include "tools/cli/bring_up_commands.hpp"
#include "tools/cli/running_devices.hpp"
#include "tools/cli/target.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim::cli {
namespace {

std::string text_of(const Json& value) { return value.is_string() ? value.get<std::string>() : value.dump(); }

void print_row(std::string_view name, const std::string& text) { fmt::print("  {:<14}{}\n", name, text); }

std::string describe_owner(const Json& owner) {
  if (owner.is_null()) return "none";
  std::string name;
  std::getline(std::ifstream(fmt::format("/proc/{}/comm", owner.get<int>())), name);
  return fmt::format("process {} ({})", owner.get<int>(), name);
}

void print_chip(size_t index, const Json& chip) {
  std::vector<std::string> parts;
  for (const auto& [state, count] : chip["tile_states"].items())
    parts.push_back(fmt::format("{} {}", count.get<int>(), state));
  for (const char* counter : {"parity_errors", "hung_tiles"}) {
    if (chip[counter] != 0) parts.push_back(fmt::format("{} = {}", counter, text_of(chip[counter])));
  }
  print_row(fmt::format("chip {}", index), fmt::format("{}", fmt::join(parts, ", ")));
  for (size_t number = 0; chip.contains("tiles") && number < chip["tiles"].size(); ++number) {
    const Json& tile = chip["tiles"][number];
    if (tile["state"] == "idle" || tile["state"] == "in_reset") continue;
    print_row(fmt::format("  {}:{}", index, number),
              fmt::format("{}, context {}, pc {:#x}, cycle {}", text_of(tile["state"]), text_of(tile["context"]),
                          tile["pc"].get<uint32_t>(), text_of(tile["cycle"])));
  }
}

void print_device(const Json& device) {
  fmt::print("{}, process {}\n", device["socket"].is_null() ? "a private device" : text_of(device["socket"]),
             text_of(device["pid"]));
  print_row("machine", fmt::format("{}: {} x {} tiles", text_of(device["machine"]), device["chips"].size(),
                                   text_of(device["tiles_per_chip"])));
  print_row("owner", describe_owner(device["owner"]));
  print_row("state", text_of(device["state"]) + (device["held_by_debugger"] ? ", held by a debugger" : ""));
  if (const Json& fault = device["fault"]; !fault.is_null()) {
    print_row("last fault", fmt::format("{} on tile {}:{}, context {}, pc {:#x}, value {:#x}", text_of(fault["cause"]),
                                        text_of(fault["chip"]), text_of(fault["tile"]), text_of(fault["context"]),
                                        fault["pc"].get<uint32_t>(), fault["value"].get<uint64_t>()));
  }
  for (const Json& rule : device["broken_rules"]) print_row("broken rule", text_of(rule));
  if (device["faults_to_come"] != 0 || device["faults_injected"] != 0)
    print_row("injected", fmt::format("{} so far, {} to come", text_of(device["faults_injected"]),
                                      text_of(device["faults_to_come"])));
  for (size_t chip = 0; chip < device["chips"].size(); ++chip) print_chip(chip, device["chips"][chip]);
  const Json& links = device["links"];
  if (!links.empty())
    print_row("links", fmt::format("{} of {} up",
                                   std::ranges::count_if(links, [](const Json& link) { return link["state"] == "up"; }),
                                   links.size()));
  for (const Json& link : links) {
    if (link["retries"] == 0 && link["failures"] == 0) continue;
    print_row(fmt::format("  {}-{}", text_of(link["chips"][0]), text_of(link["chips"][1])),
              fmt::format("{}, retries = {}, failures = {}", text_of(link["state"]), text_of(link["retries"]),
                          text_of(link["failures"])));
  }
}

}  // namespace

int execute(const InfoCommand& command, const DeviceOptions& options, bool json) {
  const std::shared_ptr<Device> started = command.start_one ? Target(options).device(1) : nullptr;
  Json devices = Json::array();
  for (const RunningDevice& device :
       running_devices(options, started ? started->process_id() : command.pid, command.each_tile))
    devices.push_back(Json::parse(device.status));
  if (json) {
    set_json_result({{"devices", devices}});
    return 0;
  }
  if (devices.empty()) fmt::print("no device is running\n");
  for (const Json& device : devices) print_device(device);
  return 0;
}

int execute(const InjectCommand& command, const DeviceOptions& options, bool json) {
  if (command.faults.empty() && !command.disarm)
    throw InputError("give a fault, such as '{{kind: hung_tile, cycle: 1000}}', or --disarm");
  if (options.socket.empty() && command.pid == 0) throw InputError("name the device with --device or --pid");
  const ManagementClient device = the_running_device(options, command.pid);
  if (command.disarm) device.disarm();
  if (!command.faults.empty()) device.inject(command.faults);
  const Json status = Json::parse(device.status());
  if (json) {
    set_json_result({{"faults_injected", status["faults_injected"]}, {"faults_to_come", status["faults_to_come"]}});
  } else {
    fmt::print("faults: {} so far, {} to come\n", text_of(status["faults_injected"]),
               text_of(status["faults_to_come"]));
  }
  return 0;
}

}  // namespace ipusim::cli
