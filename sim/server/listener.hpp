#pragma once

#include <functional>
#include <string>

#include "support/files.hpp"

namespace ipusim::sim {

/// Listens at `path`, for this user only. `prepare` is given another name of the socket, and then the path appears,
/// already accepting connections. It is removed however the process ends. A socket that a dead server left is replaced.
/// Throws InputError.
FileDescriptor listen_at(const std::string& path, const std::function<void(const std::string&)>& prepare);

}  // namespace ipusim::sim
