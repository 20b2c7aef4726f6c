#pragma once

#include <poll.h>
#include <sys/un.h>

#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "spec/vfio_user/protocol.hpp"
#include "support/files.hpp"

namespace ipusim::vfio_user {

struct Message {
  Header header{};
  std::vector<std::byte> payload;
  std::vector<FileDescriptor> descriptors;

  /// The start of the payload, if it is long enough.
  template <typename Body>
  [[nodiscard]] std::optional<Body> body() const {
    if (payload.size() < sizeof(Body)) return std::nullopt;
    Body result;
    std::memcpy(&result, payload.data(), sizeof(Body));
    return result;
  }

  /// What follows a `Body` that `body()` has found.
  template <typename Body>
  [[nodiscard]] std::span<const std::byte> data() const {
    return std::span(payload).subspan(sizeof(Body));
  }
};

template <typename Value>
std::span<const std::byte> bytes_of(const Value& value) {
  return std::as_bytes(std::span(&value, 1));
}

/// Frames messages on a connected UNIX socket, for either end. Calls block.
class Channel {
 public:
  explicit Channel(FileDescriptor socket) : socket_(std::move(socket)) {}

  /// Fills in the header's size. False if the peer has gone.
  bool send(Header header, std::span<const std::byte> body = {}, std::span<const std::byte> data = {},
            int descriptor = -1);

  /// Nothing if the peer has gone, or its message is too short or long to be one, after which the stream is lost.
  std::optional<Message> receive();

  [[nodiscard]] int socket() const { return socket_.get(); }

 private:
  bool receive_exactly(std::span<std::byte> bytes, std::vector<FileDescriptor>& descriptors);

  FileDescriptor socket_;
};

/// Throws InputError if the path is too long for a socket.
sockaddr_un socket_address(const std::string& path);

/// As poll(2), but it first keeps looking for a moment without sleeping. A reply usually comes sooner than a sleeping
/// thread could be woken.
int poll_eagerly(std::span<pollfd> sources, int timeout_ms);

}  // namespace ipusim::vfio_user
