#include "spec/share.hpp"

#include "support/packing.hpp"
#include "support/sockets.hpp"

namespace ipusim {

bool write_parts(int socket, const Parts& parts) {
  std::string all;
  for (const std::string& part : parts) {
    pack(all, uint64_t{part.size()});
    all += part;
  }
  return send_text(socket, all);
}

std::optional<Parts> read_parts(int socket, size_t count) {
  Parts parts(count);
  for (std::string& part : parts) {
    uint64_t size = 0;
    if (!receive_bytes(socket, std::as_writable_bytes(std::span(&size, 1)))) return std::nullopt;
    part.resize(size);
    if (!receive_bytes(socket, std::as_writable_bytes(std::span(part)))) return std::nullopt;
  }
  return parts;
}

}  // namespace ipusim
