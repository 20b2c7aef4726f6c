#include "support/sockets.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>
#include <fstream>
#include <set>
#include <thread>

#include "support/error.hpp"

namespace ipusim {
namespace {

/// Room for the part of a message that carries descriptors.
struct alignas(cmsghdr) ControlBuffer {
  std::array<std::byte, CMSG_SPACE(sizeof(int) * max_received_descriptors)> bytes{};
};

void attach_descriptor(msghdr& message, ControlBuffer& control, int descriptor) {
  message.msg_control = control.bytes.data();
  message.msg_controllen = CMSG_SPACE(sizeof(int));
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof(int));
}

void take_descriptors(const msghdr& message, std::vector<FileDescriptor>& descriptors) {
  const cmsghdr* rights = CMSG_FIRSTHDR(&message);
  if (rights == nullptr || rights->cmsg_level != SOL_SOCKET || rights->cmsg_type != SCM_RIGHTS) return;
  for (size_t offset = 0; CMSG_LEN(offset) < rights->cmsg_len; offset += sizeof(int)) {
    int descriptor = -1;
    std::memcpy(&descriptor, CMSG_DATA(rights) + offset, sizeof(int));
    descriptors.emplace_back(descriptor);
  }
}

void switch_on(int socket, int level, int option) {
  const int on = 1;
  ::setsockopt(socket, level, option, &on, sizeof(on));
}

}  // namespace

std::pair<FileDescriptor, FileDescriptor> socket_pair(std::string_view purpose) {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw UnrecoverableError("cannot make a socket for {}: {}", purpose, errno_text());
  return {FileDescriptor(ends[0]), FileDescriptor(ends[1])};
}

SocketAddress SocketAddress::of_path(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path))
    throw InputError("the socket path '{}' must have 1 to {} bytes", path, sizeof(address.sun_path) - 1);
  path.copy(address.sun_path, path.size());
  return {address, sizeof(address)};
}

SocketAddress SocketAddress::abstract(std::string_view name) {
  // A zero byte comes before an abstract name, and the address's length says where the name ends.
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t length = name.copy(&address.sun_path[1], sizeof(address.sun_path) - 1);
  return {address, static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length)};
}

std::vector<std::string> abstract_socket_names(const std::string& prefix) {
  // The table has a line for each socket, connections included. The name comes last, with '@' for its zero byte.
  const std::string start = " @" + prefix;
  std::set<std::string> found;
  std::ifstream table("/proc/net/unix");
  for (std::string line; std::getline(table, line);) {
    if (const size_t at = line.find(start); at != std::string::npos) found.insert(line.substr(at + start.size()));
  }
  return {found.begin(), found.end()};
}

FileDescriptor unix_socket(int flags) {
  return FileDescriptor(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | flags, 0));
}

bool bind_socket(int socket, const SocketAddress& address) {
  return ::bind(socket, reinterpret_cast<const sockaddr*>(&address.native), address.bytes) == 0;
}

bool connect_socket(int socket, const SocketAddress& address) {
  return ::connect(socket, reinterpret_cast<const sockaddr*>(&address.native), address.bytes) == 0;
}

LoopbackListener LoopbackListener::open(uint16_t port) {
  FileDescriptor listener(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  switch_on(listener.get(), SOL_SOCKET, SO_REUSEADDR);
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  auto* const any_address = reinterpret_cast<sockaddr*>(&address);
  if (::bind(listener.get(), any_address, size) != 0 || ::listen(listener.get(), 1) != 0)
    throw InputError("cannot listen on port {}: {}", port, errno_text());
  ::getsockname(listener.get(), any_address, &size);
  return {std::move(listener), ntohs(address.sin_port)};
}

FileDescriptor LoopbackListener::accept() const {
  FileDescriptor connection = accept_connection(socket.get());
  switch_on(connection.get(), IPPROTO_TCP, TCP_NODELAY);
  return connection;
}

FileDescriptor accept_connection(int listener) {
  return FileDescriptor(::accept4(listener, nullptr, nullptr, SOCK_CLOEXEC));
}

void set_timeout(int socket, int direction, int seconds) {
  const timeval limit{seconds, 0};
  ::setsockopt(socket, SOL_SOCKET, direction, &limit, sizeof(limit));
}

ucred peer_of(int socket) {
  ucred peer{0, ~uid_t{0}, ~gid_t{0}};
  socklen_t size = sizeof(peer);
  ::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer;
}

bool send_bytes(int socket, std::span<const std::byte> bytes, int descriptor) {
  ControlBuffer control;
  for (size_t sent = 0; sent < bytes.size();) {
    // sendmsg only reads the bytes, but shares its structure with recvmsg.
    iovec rest{const_cast<std::byte*>(bytes.data()) + sent, bytes.size() - sent};
    msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
    if (sent == 0 && descriptor >= 0) attach_descriptor(message, control, descriptor);
    const ssize_t count = ::sendmsg(socket, &message, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) sent += static_cast<size_t>(count);
  }
  return true;
}

bool send_text(int socket, std::string_view text) { return send_bytes(socket, std::as_bytes(std::span(text))); }

bool receive_bytes(int socket, std::span<std::byte> bytes, std::vector<FileDescriptor>* descriptors) {
  while (!bytes.empty()) {
    ControlBuffer control;
    iovec rest{bytes.data(), bytes.size()};
    msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
    if (descriptors != nullptr) {
      message.msg_control = control.bytes.data();
      message.msg_controllen = control.bytes.size();
    }
    const ssize_t count = ::recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    if (descriptors != nullptr) take_descriptors(message, *descriptors);
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
  return true;
}

bool receive_text(int socket, std::string& text) {
  std::array<char, 16384> buffer{};
  const ssize_t count = ::read(socket, buffer.data(), buffer.size());
  text.append(buffer.data(), std::max<ssize_t>(count, 0));
  return count > 0 || (count < 0 && errno == EINTR);
}

int poll_eagerly(std::span<pollfd> sources, int timeout_ms) {
  constexpr std::chrono::microseconds moment{100};
  const auto deadline = std::chrono::steady_clock::now() + moment;
  do {
    if (const int ready = ::poll(sources.data(), sources.size(), 0); ready != 0) return ready;
    // The other side may need this very core.
    std::this_thread::yield();
  } while (std::chrono::steady_clock::now() < deadline);
  return timeout_ms == 0 ? 0 : ::poll(sources.data(), sources.size(), timeout_ms);
}

}  // namespace ipusim
