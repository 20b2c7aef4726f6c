#pragma once

// Stream sockets between the processes of one host. Every descriptor made here is closed when a program is executed.
// Calls block. Sending and receiving carry on after a signal handler has run, and never raise SIGPIPE.

#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "support/files.hpp"

namespace ipusim {

/// The two ends of a new connection. Throws UnrecoverableError, whose message says that it was "for `purpose`".
std::pair<FileDescriptor, FileDescriptor> socket_pair(std::string_view purpose);

/// The address of a UNIX socket. Linux's abstract namespace has no files and no permissions, and a name in it ends
/// with its socket.
struct SocketAddress {
  sockaddr_un native;
  socklen_t bytes;

  /// Throws InputError if the path is empty or too long for a socket.
  static SocketAddress of_path(const std::string& path);
  /// A name that is too long is cut short.
  static SocketAddress abstract(std::string_view name);
};

/// The rest of each name in the abstract namespace that starts with `prefix`, in alphabetical order.
std::vector<std::string> abstract_socket_names(const std::string& prefix);

/// A UNIX socket that is neither bound nor connected. `flags` are those of socket(2), such as SOCK_NONBLOCK.
/// It is empty on failure, and the next two functions then fail too.
FileDescriptor unix_socket(int flags = 0);
/// Returns false on failure, and errno says why.
bool bind_socket(int socket, const SocketAddress& address);
/// Returns false on failure, and errno says why.
bool connect_socket(int socket, const SocketAddress& address);

/// A TCP socket that listens on 127.0.0.1.
struct LoopbackListener {
  FileDescriptor socket;
  uint16_t port;

  /// With a port of 0, the system picks a free one. Throws InputError.
  static LoopbackListener open(uint16_t port);
  /// Waits for a connection, on which even the smallest write is sent at once.
  [[nodiscard]] FileDescriptor accept() const;
};

/// The next connection to a listening socket. It is empty on failure.
FileDescriptor accept_connection(int listener);

/// Makes a call fail once it has waited this long. `direction` is SO_RCVTIMEO or SO_SNDTIMEO, and 0 s is no limit.
void set_timeout(int socket, int direction, int seconds);

/// The process and user that made the other end of a connection. If that is unknown, the user is one that nobody has.
ucred peer_of(int socket);

/// Sends all the bytes, and with them a copy of `descriptor` unless that is negative. False if the peer has gone.
bool send_bytes(int socket, std::span<const std::byte> bytes, int descriptor = -1);
/// Sends all the text. Returns false if the peer has gone.
bool send_text(int socket, std::string_view text);

/// The most descriptors that `receive_bytes` accepts from one message. The system closes any more.
constexpr size_t max_received_descriptors = 8;

/// Fills `bytes`, and appends the descriptors that came with them to `descriptors`, or closes them if that is null.
/// Returns false if the peer goes first.
bool receive_bytes(int socket, std::span<std::byte> bytes, std::vector<FileDescriptor>* descriptors = nullptr);
/// Appends what one read gives, from a socket or a pipe. Returns false at the end of the stream.
bool receive_text(int socket, std::string& text);

/// As poll(2), but it first keeps looking for a moment without sleeping. A reply usually comes sooner than a sleeping
/// thread could be woken.
int poll_eagerly(std::span<pollfd> sources, int timeout_ms);

}  // namespace ipusim
