#include "spec/vfio_user/channel.hpp"

namespace ipusim::vfio_user {

static_assert(max_descriptors == max_received_descriptors, "a message may carry as many as the protocol advertises");

bool Channel::send(Header header, std::span<const std::byte> body, std::span<const std::byte> data, int descriptor) {
  header.size = static_cast<uint32_t>(sizeof(Header) + body.size() + data.size());
  std::vector<std::byte> bytes;
  bytes.reserve(header.size);
  for (const auto part : {bytes_of(header), body, data}) bytes.insert(bytes.end(), part.begin(), part.end());
  return send_bytes(socket(), bytes, descriptor);
}

std::optional<Message> Channel::receive() {
  constexpr size_t max_message_bytes = sizeof(Header) + sizeof(RegionAccess) + max_data_bytes;
  Message message;
  const auto header = std::as_writable_bytes(std::span(&message.header, 1));
  if (!receive_bytes(socket(), header, &message.descriptors)) return std::nullopt;
  if (message.header.size < sizeof(Header) || message.header.size > max_message_bytes) return std::nullopt;
  message.payload.resize(message.header.size - sizeof(Header));
  if (!receive_bytes(socket(), message.payload, &message.descriptors)) return std::nullopt;
  return message;
}

}  // namespace ipusim::vfio_user
