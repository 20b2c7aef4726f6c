#include "sim/server/management.hpp"

#include <nlohmann/json.hpp>
#include <unistd.h>

#include <algorithm>

#include "sim/server/device_status.hpp"
#include "spec/machine/quantity.hpp"
#include "spec/management.hpp"
#include "support/sockets.hpp"

namespace ipusim::sim {

using nlohmann::json;

namespace {

void reply(int socket, const json& answer) {
  send_text(socket, answer.dump(-1, ' ', false, json::error_handler_t::replace) + '\n');
}

}  // namespace

bool Management::listen(const std::string& name, std::string socket_path) {
  socket_path_ = std::move(socket_path);
  listener_ = management::listen_as(name);
  return static_cast<bool>(listener_);
}

void Management::add_waits(Waits& waits) {
  debuggers_.remove_if([](const GdbServer& debugger) { return debugger.is_over(); });
  waits.add(listener_.get(), [this] { accept(); });
  for (auto client = clients_.begin(); client != clients_.end(); ++client) {
    waits.add(client->socket.get(), [this, client] {
      if (!serve(*client)) clients_.erase(client);
    });
  }
  for (GdbServer& debugger : debuggers_) waits.add(debugger.socket(), [&debugger] { debugger.receive(); });
}

void Management::update() {
  for (GdbServer& debugger : debuggers_) debugger.update();
}

void Management::note_owner_left() {
  for (GdbServer& debugger : debuggers_) debugger.end_program();
}

bool Management::holds() const { return awaits_debugger_ || std::ranges::any_of(debuggers_, &GdbServer::holds); }

bool Management::has_work() const { return std::ranges::any_of(debuggers_, &GdbServer::has_work); }

void Management::accept() {
  constexpr size_t max_clients = 64;
  FileDescriptor socket = accept_connection(listener_.get());
  if (!socket || peer_of(socket.get()).uid != ::geteuid()) return;
  if (clients_.size() == max_clients) clients_.pop_front();
  clients_.push_back({std::move(socket)});
}

bool Management::serve(Client& client) {
  constexpr size_t max_request_bytes = 1 << 16;
  if (!receive_text(client.socket.get(), client.request) || client.request.size() > max_request_bytes) return false;
  const size_t end = client.request.find('\n');
  if (end == std::string::npos) return true;
  try {
    const json request = json::parse(client.request.substr(0, end));
    client.request.erase(0, end + 1);
    if (request.at("do") == "debug") {
      start_debugger(request, client);
    } else {
      reply(client.socket.get(), answer(request));
    }
  } catch (const json::exception& error) {
    reply(client.socket.get(), {{"error", error.what()}});
  } catch (const InputError& error) {
    reply(client.socket.get(), {{"error", error.what()}});
  }
  return false;
}

json Management::answer(const json& request) {
  const auto action = request.at("do").get<std::string>();
  if (action == "status") {
    json status = status_of(ipu_, request.value("tiles", false));
    const std::optional<pid_t> owner = hooks_.owner();
    status.update({{"pid", ::getpid()},
                   {"socket", socket_path_.empty() ? json() : json(socket_path_)},
                   {"owner", owner ? json(*owner) : json()},
                   {"held_by_debugger", holds()}});
    return status;
  }
  if (action == "rtl") {
    json blocks = json::object();
    for (const auto& [block, counts] : ipu_.rtl().counts())
      blocks[block] = {{"clock_cycles", counts.clock_cycles},
                       {"transactions", counts.transactions},
                       {"mismatches", counts.mismatches},
                       {"left_to_model", counts.left_to_model}};
    return blocks;
  }
  if (action == "inject") {
    for (ChipId chip; chip.value < ipu_.machine().chips; ++chip.value) {
      if (!ipu_.holds(chip)) throw InputError("faults need all the chips in one process");
    }
    const std::vector<InjectedFault> faults = parse_faults(request.at("faults").get<std::string>(), "the fault");
    for (const InjectedFault& fault : faults) fault.check(ipu_.machine());
    for (const InjectedFault& fault : faults) ipu_.faults().arm(fault);
  } else if (action == "disarm") {
    ipu_.faults().disarm();
  } else if (action == "evict") {
    debuggers_.clear();
    hooks_.evict();
  } else {
    throw InputError("unknown request '{}'", action);
  }
  return json::object();
}

void Management::start_debugger(const json& request, Client& client) {
  const auto name = request.at("tile").get<std::string>();
  const std::optional<TilePlace> place = name == "board" ? std::nullopt : std::optional(parse_tile_place(name));
  const bool at_start = request.value("at_start", false);
  const Machine& machine = ipu_.machine();
  if (place && (place->chip.value >= machine.chips || place->tile.value >= machine.chip.tiles))
    throw InputError("there is no tile {}: the last is {}:{}", name, machine.chips - 1, machine.chip.tiles - 1);
  if (place && !ipu_.holds(place->chip)) throw InputError("chip {} is another rank's", place->chip.value);
  if (std::ranges::find(debuggers_, place, &GdbServer::place) != debuggers_.end())
    throw InputError("{} has a debugger already", place ? "tile " + name : "the board controller");
  reply(client.socket.get(), json::object());
  debuggers_.emplace_back(ipu_, place, GdbChannel(std::move(client.socket), client.request), at_start);
  awaits_debugger_ = false;
}

}  // namespace ipusim::sim
