#pragma once

#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "spec/vfio_user/protocol.hpp"
#include "support/files.hpp"
#include "support/sockets.hpp"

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

  /// Fills in the header's size. Returns false if the peer has gone.
  bool send(Header header, std::span<const std::byte> body = {}, std::span<const std::byte> data = {},
            int descriptor = -1);

  /// Returns nothing if the peer has gone, or if a header gives an impossible size. The channel is then of no use.
  std::optional<Message> receive();

  [[nodiscard]] int socket() const { return socket_.get(); }

 private:
  FileDescriptor socket_;
};

// These are also known by their names in this namespace.
using ipusim::poll_eagerly;
inline sockaddr_un socket_address(const std::string& path) { return SocketAddress::of_path(path).native; }

}  // namespace ipusim::vfio_user
