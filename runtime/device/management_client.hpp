#pragma once

#include <map>
#include <string>
#include <vector>

#include "spec/machine/rtl_setup.hpp"
#include "spec/units.hpp"
#include "support/files.hpp"

namespace ipusim {

/// Asks a device's management socket, whoever owns the device. Each call throws InputError if the device refuses, and
/// UnrecoverableError if it does not answer.
class ManagementClient {
 public:
  /// `name` is from spec/management.hpp, and `label` is for messages.
  ManagementClient(std::string name, std::string label) : name_(std::move(name)), label_(std::move(label)) {}
  static ManagementClient for_socket(const std::string& path);

  /// One for each of this user's devices, private ones included.
  static std::vector<ManagementClient> all();

  /// A JSON object; docs/shared-devices.md has its members.
  [[nodiscard]] std::string status(bool each_tile = false) const;
  /// By block. Empty for a device without RTL.
  [[nodiscard]] std::map<std::string, RtlCounts> rtl_counts() const;
  /// One fault or a list of them, in YAML.
  void inject(const std::string& faults) const;
  /// Forgets the faults to come, and mends stuck bits.
  void disarm() const;
  /// Closes the connections of the owner and of any debuggers.
  void evict() const;
  /// Returns a connection that speaks GDB's remote protocol. The device stands still at once, or with `at_start` from
  /// the tile's next instruction.
  [[nodiscard]] FileDescriptor debug(TilePlace tile, bool at_start) const;
  /// The same for the board controller. The device stands still at once.
  [[nodiscard]] FileDescriptor debug_board() const;

 private:
  struct Answer {
    std::string text;
    FileDescriptor connection;
  };

  Answer ask(const std::string& request) const;

  std::string name_;
  std::string label_;
};

class Device;

/// A device in this process cannot be asked, and itself refuses what RTL rules out.
bool has_rtl(const Device& device);

/// The paths of all this user's shared devices, sorted.
std::vector<std::string> served_sockets();

}  // namespace ipusim
