#pragma once

// A device's second socket, for tools; docs/shared-devices.md has its protocol. It lies in Linux's abstract namespace,
// so it can be listed, and it ends with its process. Such a socket has no permissions: each end checks the other's
// user.

#include <sys/socket.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/files.hpp"

namespace ipusim::management {

/// The name of a private device's socket.
std::string name_for_process(pid_t pid);
/// That of the device served at a path, however the path is spelled. Nothing if there is no such file.
std::optional<std::string> name_for_socket(const std::string& path);
bool is_shared(std::string_view name);
/// Those of all this user's devices.
std::vector<std::string> names();

/// Empty on failure, and errno says why.
FileDescriptor listen_as(const std::string& name);
/// Empty unless a process of this user listens there.
FileDescriptor connect_to(const std::string& name);

/// Who made the other end of a connection.
ucred peer_of(int socket);
/// Becomes readable when the process ends.
FileDescriptor watch_process(pid_t pid);

/// False if the peer has gone.
bool send_text(int socket, std::string_view text);
/// Adds what one read gives. False at the end.
bool receive_text(int socket, std::string& text);

}  // namespace ipusim::management
