#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "spec/machine/machine.hpp"
#include "spec/share.hpp"
#include "support/files.hpp"
#include "support/owning_process.hpp"

namespace ipusim {

/// The path that a program of this name has if it lies in the running program's folder.
std::string beside_this_program(const std::string& name);
/// Has this process become another program, with no signal blocked. Throws UnrecoverableError.
[[noreturn]] void replace_process(std::vector<std::string> words);

/// A private `ipusim-device` process. It ends when this object does, or when the other end of its socket closes.
///
/// The program is the one that IPUSIM_DEVICE_PROGRAM names, else the one beside the running program, else the one
/// that was installed or built with this library.
class DeviceProcess {
 public:
  /// `threads` of 0 means all cores. Throws UnrecoverableError.
  /// For a share of a system, `relay` is the device's end of a LinkRelay.
  DeviceProcess(const Machine& machine, int threads, const Share& share = {}, const FileDescriptor& relay = {});
  DeviceProcess(const DeviceProcess&) = delete;
  DeviceProcess& operator=(const DeviceProcess&) = delete;
  ~DeviceProcess();

  FileDescriptor take_socket() { return std::move(socket_); }
  [[nodiscard]] pid_t pid() const { return pid_; }

  /// Ends the process if it still runs, and says how it ended: "was killed by signal 9", for one.
  const std::string& finish();

  /// After `finish`: what it found wrong with its machine or its files, if it ended for that.
  [[nodiscard]] std::string complaint() const;

  static std::string program();
  /// The same, whatever IPUSIM_DEVICE_PROGRAM says.
  static std::string shipped_program();

  /// Kills every private device of this process and waits for them, on the way out after a signal.
  static void kill_all();

  /// Throws InputError if a device could not start with this setup. The constructor and `become_server` call it.
  static void check(Machine machine);

  /// Becomes a shared device that listens at `socket_path`.
  [[noreturn]] static void become_server(const Machine& machine, int threads, const std::string& socket_path);

 private:
  FileDescriptor socket_;
  FileDescriptor complaint_;
  pid_t pid_ = 0;
  OwningProcess owner_;
  int grace_ms_;
  std::string ending_;
};

}  // namespace ipusim
