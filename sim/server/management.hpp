#pragma once

#include <nlohmann/json_fwd.hpp>

#include <list>

#include "sim/server/gdb_server.hpp"
#include "sim/server/waits.hpp"

namespace ipusim::sim {

/// The device's side of the management socket: status, faults, eviction and debuggers, beside whoever owns it.
class Management {
 public:
  /// What the server supplies.
  struct Hooks {
    /// Nothing while the device is free.
    std::function<std::optional<pid_t>()> owner;
    std::function<void()> evict;
  };

  Management(Ipu& ipu, Hooks hooks) : ipu_(ipu), hooks_(std::move(hooks)) {}

  /// `socket_path` is empty for a private device. False if the name is taken.
  bool listen(const std::string& name, std::string socket_path);
  /// Holds the device until a debugger comes.
  void await_debugger() { awaits_debugger_ = true; }

  void add_waits(Waits& waits);
  /// After each step of the kernel.
  void update();
  void note_owner_left();
  /// While it does, neither the kernel nor the owner may be served.
  [[nodiscard]] bool holds() const;
  /// Whether `update` must be called again without waiting.
  [[nodiscard]] bool has_work() const;

 private:
  struct Client {
    FileDescriptor socket;
    std::string request;
  };

  void accept();
  /// False once it has had its answer, or has gone.
  bool serve(Client& client);
  nlohmann::json answer(const nlohmann::json& request);
  void start_debugger(const nlohmann::json& request, Client& client);

  Ipu& ipu_;
  Hooks hooks_;
  std::string socket_path_;
  FileDescriptor listener_;
  std::list<Client> clients_;
  std::list<GdbServer> debuggers_;
  bool awaits_debugger_ = false;
};

}  // namespace ipusim::sim
