#pragma once

#include <memory>
#include <string>

#include "driver/vfio_user_bus.hpp"

namespace ipusim {

struct TakenDevice {
  /// Open. The device is this process's until the bus is destroyed.
  std::shared_ptr<driver::Bus> bus;
  std::string path;
};

/// Whether this environment variable is 1. Throws InputError if it is set to anything but 0 or 1.
bool is_switched_on(const char* variable);
inline bool waits_for_devices() { return is_switched_on("IPUSIM_WAIT_FOR_DEVICE"); }

/// The sockets that a socket's path, a folder or "any" stands for now.
std::vector<std::string> sockets_in(const std::string& pool);

/// The first of those that is free. The pool may also be a /dev/ipuN. Throws UnrecoverableError if none answers, or
/// without `wait` if all are in use.
TakenDevice take_device(const std::string& pool, bool wait);

}  // namespace ipusim
