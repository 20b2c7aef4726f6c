#include "runtime/device/management_client.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "runtime/device/device.hpp"
#include "spec/management.hpp"
#include "support/error.hpp"
#include "support/sockets.hpp"

namespace ipusim {
namespace {

using nlohmann::json;

std::string line_of(const json& request) { return request.dump(-1, ' ', false, json::error_handler_t::replace) + '\n'; }

}  // namespace

ManagementClient ManagementClient::for_socket(const std::string& path) {
  const auto name = management::name_for_socket(path);
  if (!name) throw UnrecoverableError("cannot reach a device at {}: {}", path, errno_text());
  return {*name, path};
}

std::vector<ManagementClient> ManagementClient::all() {
  std::vector<ManagementClient> clients;
  for (const std::string& name : management::names()) clients.emplace_back(name, name);
  return clients;
}

std::string ManagementClient::status(bool each_tile) const {
  return ask(line_of({{"do", "status"}, {"tiles", each_tile}})).text;
}

std::map<std::string, RtlCounts> ManagementClient::rtl_counts() const {
  std::map<std::string, RtlCounts> blocks;
  const auto answer = json::parse(ask(line_of({{"do", "rtl"}})).text);
  for (const auto& [block, counts] : answer.items())
    blocks[block] = {counts.at("clock_cycles"), counts.at("transactions"), counts.at("mismatches"),
                     counts.value("left_to_model", int64_t{0})};
  return blocks;
}

void ManagementClient::inject(const std::string& faults) const { ask(line_of({{"do", "inject"}, {"faults", faults}})); }

void ManagementClient::disarm() const { ask(line_of({{"do", "disarm"}})); }

void ManagementClient::evict() const { ask(line_of({{"do", "evict"}})); }

bool has_rtl(const Device& device) {
  const std::string& name = device.management_name();
  return !name.empty() && !ManagementClient(name, device.machine().name).rtl_counts().empty();
}

FileDescriptor ManagementClient::debug_board() const {
  return ask(line_of({{"do", "debug"}, {"tile", "board"}})).connection;
}

FileDescriptor ManagementClient::debug(TilePlace tile, bool at_start) const {
  return ask(line_of({{"do", "debug"},
                      {"tile", fmt::format("{}:{}", tile.chip.value, tile.tile.value)},
                      {"at_start", at_start}}))
      .connection;
}

ManagementClient::Answer ManagementClient::ask(const std::string& request) const {
  Answer answer{"", management::connect_to(name_)};
  const int socket = answer.connection.get();
  if (!answer.connection) throw UnrecoverableError("{} is not one of this user's running devices", label_);
  for (bool open = send_text(socket, request); open && !answer.text.ends_with('\n');)
    open = receive_text(socket, answer.text);
  const json parsed = json::parse(answer.text, nullptr, false);
  if (!parsed.is_object()) throw UnrecoverableError("the device {} does not answer; is its process stopped?", label_);
  if (parsed.contains("error")) throw InputError("{}", parsed.value("error", ""));
  return answer;
}

std::vector<std::string> served_sockets() {
  std::vector<std::string> paths;
  for (const std::string& name : management::names()) {
    if (!management::is_shared(name)) continue;
    try {
      paths.push_back(json::parse(ManagementClient(name, name).status()).value("socket", ""));
    } catch (const UnrecoverableError&) {
      // It has ended since it was listed.
    }
  }
  std::ranges::sort(paths);
  return paths;
}

}  // namespace ipusim
