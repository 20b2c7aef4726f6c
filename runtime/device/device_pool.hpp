#pragma once

#include <memory>
#include <string>

#include "driver/vfio_user_bus.hpp"

namespace ipusim {

struct TakenDevice {
  /// Open. The device is this process's until the bus is destroyed.
  std::shared_ptr<driver::VfioUserBus> bus;
  std::string path;
};

/// Whether IPUSIM_WAIT_FOR_DEVICE says so. Throws InputError if it is neither 0 nor 1.
bool waits_for_devices();

/// The sockets that a socket's path, a folder or "any" stands for now.
std::vector<std::string> sockets_in(const std::string& pool);

/// The first of those that is free. Throws UnrecoverableError if none answers, or without `wait` if all are in use.
TakenDevice take_device(const std::string& pool, bool wait);

}  // namespace ipusim
