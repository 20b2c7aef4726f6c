#pragma once

#include <string>

#include "spec/files.hpp"

namespace ipusim::sim {

/// Listens at `path`, for this user only. The path appears only once it accepts connections, and is removed when
/// SIGINT, SIGTERM or SIGHUP ends the process. A socket that a dead server left is replaced. Throws InputError.
FileDescriptor listen_at(const std::string& path);

}  // namespace ipusim::sim
