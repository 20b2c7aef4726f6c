#include "spec/vfio_user/channel.hpp"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <thread>

#include "support/error.hpp"

namespace ipusim::vfio_user {
namespace {

struct alignas(cmsghdr) ControlBuffer {
  std::array<std::byte, CMSG_SPACE(sizeof(int) * max_descriptors)> bytes{};
};

}  // namespace

bool Channel::send(Header header, std::span<const std::byte> body, std::span<const std::byte> data, int descriptor) {
  header.size = static_cast<uint32_t>(sizeof(Header) + body.size() + data.size());
  std::vector<std::byte> bytes;
  bytes.reserve(header.size);
  for (const auto part : {bytes_of(header), body, data}) bytes.insert(bytes.end(), part.begin(), part.end());

  ControlBuffer control;
  for (size_t sent = 0; sent < bytes.size();) {
    iovec rest{bytes.data() + sent, bytes.size() - sent};
    msghdr message{.msg_iov = &rest, .msg_iovlen = 1};
    if (sent == 0 && descriptor >= 0) {
      message.msg_control = control.bytes.data();
      message.msg_controllen = CMSG_SPACE(sizeof(int));
      cmsghdr* rights = CMSG_FIRSTHDR(&message);
      rights->cmsg_len = CMSG_LEN(sizeof(int));
      rights->cmsg_level = SOL_SOCKET;
      rights->cmsg_type = SCM_RIGHTS;
      std::memcpy(CMSG_DATA(rights), &descriptor, sizeof(int));
    }
    const ssize_t count = ::sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return false;
    if (count > 0) sent += static_cast<size_t>(count);
  }
  return true;
}

std::optional<Message> Channel::receive() {
  constexpr size_t max_message_bytes = sizeof(Header) + sizeof(RegionAccess) + max_data_bytes;
  Message message;
  if (!receive_exactly(std::as_writable_bytes(std::span(&message.header, 1)), message.descriptors)) return std::nullopt;
  if (message.header.size < sizeof(Header) || message.header.size > max_message_bytes) return std::nullopt;
  message.payload.resize(message.header.size - sizeof(Header));
  if (!receive_exactly(message.payload, message.descriptors)) return std::nullopt;
  return message;
}

bool Channel::receive_exactly(std::span<std::byte> bytes, std::vector<FileDescriptor>& descriptors) {
  while (!bytes.empty()) {
    ControlBuffer control;
    iovec rest{bytes.data(), bytes.size()};
    msghdr message{
        .msg_iov = &rest, .msg_iovlen = 1, .msg_control = control.bytes.data(), .msg_controllen = control.bytes.size()};
    const ssize_t count = ::recvmsg(socket_.get(), &message, MSG_CMSG_CLOEXEC);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    const cmsghdr* rights = CMSG_FIRSTHDR(&message);
    if (rights != nullptr && rights->cmsg_level == SOL_SOCKET && rights->cmsg_type == SCM_RIGHTS) {
      for (size_t offset = 0; CMSG_LEN(offset) < rights->cmsg_len; offset += sizeof(int)) {
        int descriptor = -1;
        std::memcpy(&descriptor, CMSG_DATA(rights) + offset, sizeof(int));
        descriptors.emplace_back(descriptor);
      }
    }
    bytes = bytes.subspan(static_cast<size_t>(count));
  }
  return true;
}

sockaddr_un socket_address(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.empty() || path.size() >= sizeof(address.sun_path)) {
    throw InputError("the socket path '{}' must have 1 to {} bytes", path, sizeof(address.sun_path) - 1);
  }
  path.copy(address.sun_path, path.size());
  return address;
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

}  // namespace ipusim::vfio_user
