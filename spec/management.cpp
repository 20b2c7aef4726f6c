#include "spec/management.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

namespace ipusim::management {
namespace {

std::string prefix() { return fmt::format("ipusim/{}/", ::geteuid()); }

/// A socket with time limits, so that a stopped process does not hold its peer for ever.
FileDescriptor impatient_socket() {
  constexpr int patience_seconds = 10;
  FileDescriptor socket = unix_socket();
  for (const int direction : {SO_SNDTIMEO, SO_RCVTIMEO}) set_timeout(socket.get(), direction, patience_seconds);
  return socket;
}

SocketAddress address_of(const std::string& name) { return SocketAddress::abstract(prefix() + name); }

}  // namespace

std::string name_for_process(pid_t pid) { return fmt::format("private-{}", pid); }

std::optional<std::string> name_for_socket(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return fmt::format("shared-{}-{}", status.st_dev, status.st_ino);
}

bool is_shared(std::string_view name) { return name.starts_with("shared-"); }

std::vector<std::string> names() { return abstract_socket_names(prefix()); }

FileDescriptor listen_as(const std::string& name) {
  FileDescriptor socket = impatient_socket();
  if (!bind_socket(socket.get(), address_of(name)) || ::listen(socket.get(), SOMAXCONN) != 0) return {};
  return socket;
}

FileDescriptor connect_to(const std::string& name) {
  FileDescriptor socket = impatient_socket();
  if (!connect_socket(socket.get(), address_of(name)) || peer_of(socket.get()).uid != ::geteuid()) return {};
  return socket;
}

}  // namespace ipusim::management
