#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "spec/machine/machine.hpp"
#include "spec/share.hpp"
#include "support/files.hpp"
#include "support/owning_process.hpp"
#include "support/process.hpp"

namespace ipusim {

/// A private `ipusim-device` process. It ends when this object does, or when the other end of its socket closes.
///
/// The program is the one that IPUSIM_DEVICE_PROGRAM names, else the one beside the running program, else the one
/// that was installed or built with this library.
class DeviceProcess {
 public:
  /// `threads` of 0 means all cores. Throws UnrecoverableError.
  /// If the device simulates one rank's share of a system, `relay` is its end of a LinkRelay.
  DeviceProcess(const Machine& machine, int threads, const Share& share = {}, const FileDescriptor& relay = {});
  DeviceProcess(const DeviceProcess&) = delete;
  DeviceProcess& operator=(const DeviceProcess&) = delete;
  ~DeviceProcess();

  FileDescriptor take_socket() { return std::move(socket_); }
  [[nodiscard]] pid_t pid() const { return process_.pid(); }

  /// Ends the process if it still runs, and says how it ended: "was killed by signal 9", for one.
  const std::string& finish();

  /// What the device found wrong with its machine or its files, if that is why it ended. Call `finish` first.
  [[nodiscard]] std::string complaint() const;

  /// The path of the program that devices run.
  static std::string program();
  /// The path that `program` gives when IPUSIM_DEVICE_PROGRAM is not set.
  static std::string shipped_program();

  /// Kills every private device of this process and waits for them, on the way out after a signal.
  static void kill_all();

  /// Throws InputError if a device could not start with this setup. `command_for` calls it.
  static void check(Machine machine);

  /// The command line of a shared device that listens at `socket_path`, or of a private one if that is empty.
  static std::vector<std::string> command_for(const Machine& machine, int threads, const std::string& socket_path);

  /// Becomes a shared device that listens at `socket_path`.
  [[noreturn]] static void become_server(const Machine& machine, int threads, const std::string& socket_path);

 private:
  FileDescriptor socket_;
  FileDescriptor complaint_;
  ChildProcess process_;
  OwningProcess owner_;
  /// How long the process is given to end by itself before it is killed.
  int grace_ms_;
  std::string ending_;
};

}  // namespace ipusim
