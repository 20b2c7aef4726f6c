#include "spec/management.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <set>

namespace ipusim::management {
namespace {

std::string prefix() { return fmt::format("ipusim/{}/", ::geteuid()); }

/// Calls bind or connect.
FileDescriptor open_socket(const std::string& name, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = (prefix() + name).copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
  FileDescriptor socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  // A stopped process must not hold its peer for ever.
  const timeval patience{10, 0};
  for (const int option : {SO_SNDTIMEO, SO_RCVTIMEO})
    ::setsockopt(socket.get(), SOL_SOCKET, option, &patience, sizeof(patience));
  if (attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), offsetof(sockaddr_un, sun_path) + 1 + length) !=
      0)
    return {};
  return socket;
}

}  // namespace

std::string name_for_process(pid_t pid) { return fmt::format("private-{}", pid); }

std::optional<std::string> name_for_socket(const std::string& path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return fmt::format("shared-{}-{}", status.st_dev, status.st_ino);
}

bool is_shared(std::string_view name) { return name.starts_with("shared-"); }

std::vector<std::string> names() {
  const std::string start = " @" + prefix();
  std::set<std::string> found;
  std::ifstream table("/proc/net/unix");
  for (std::string line; std::getline(table, line);) {
    if (const size_t at = line.find(start); at != std::string::npos) found.insert(line.substr(at + start.size()));
  }
  return {found.begin(), found.end()};
}

FileDescriptor listen_as(const std::string& name) {
  FileDescriptor socket = open_socket(name, ::bind);
  if (!socket || ::listen(socket.get(), SOMAXCONN) != 0) return {};
  return socket;
}

FileDescriptor connect_to(const std::string& name) {
  FileDescriptor socket = open_socket(name, ::connect);
  if (!socket || peer_of(socket.get()).uid != ::geteuid()) return {};
  return socket;
}

ucred peer_of(int socket) {
  ucred peer{0, ~uid_t{0}, ~gid_t{0}};
  socklen_t size = sizeof(peer);
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

FileDescriptor watch_process(pid_t pid) { return FileDescriptor(static_cast<int>(::syscall(SYS_pidfd_open, pid, 0))); }

bool send_text(int socket, std::string_view text) {
  while (!text.empty()) {
    const ssize_t count = ::send(socket, text.data(), text.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    text.remove_prefix(std::max<ssize_t>(count, 0));
  }
  return true;
}

bool receive_text(int socket, std::string& text) {
  std::array<char, 16384> buffer{};
  const ssize_t count = ::read(socket, buffer.data(), buffer.size());
  text.append(buffer.data(), std::max<ssize_t>(count, 0));
  return count > 0 || (count < 0 && errno == EINTR);
}

}  // namespace ipusim::management
