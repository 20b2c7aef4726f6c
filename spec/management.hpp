#pragma once

// A device's second socket, for tools; docs/shared-devices.md has its protocol. It lies in Linux's abstract namespace,
// so it can be listed, and it ends with its process. Such a socket has no permissions: each end checks the other's
// user.

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.hpp"
#include "support/process.hpp"
#include "support/sockets.hpp"

namespace ipusim::management {

/// The name of a private device's socket.
std::string name_for_process(pid_t pid);
/// The name for the device that is served at a path, however the path is spelled. A missing file gives nothing.
std::optional<std::string> name_for_socket(const std::string& path);
/// Whether the name belongs to a device that is served at a path.
bool is_shared(std::string_view name);
/// The names of all this user's running devices.
std::vector<std::string> names();

/// The result is empty on failure, and errno says why.
FileDescriptor listen_as(const std::string& name);
/// The result is empty unless a process of this user listens there.
FileDescriptor connect_to(const std::string& name);

// These are also known by their names in this namespace.
using ipusim::peer_of;
using ipusim::receive_text;
using ipusim::send_text;
using ipusim::watch_process;

}  // namespace ipusim::management
