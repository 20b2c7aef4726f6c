#include "spec/share.hpp"

#include <sys/socket.h>

#include <cerrno>

#include "support/packing.hpp"

namespace ipusim {
namespace {

template <typename Move>
bool move_all(size_t bytes, Move move) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t moved = move(done, bytes - done);
    if (moved < 0 && errno == EINTR) continue;
    if (moved <= 0) return false;
    done += moved;
  }
  return true;
}

bool read_all(int socket, void* to, size_t bytes) {
  return move_all(bytes,
                  [&](size_t done, size_t left) { return ::recv(socket, static_cast<char*>(to) + done, left, 0); });
}

}  // namespace

bool write_parts(int socket, const Parts& parts) {
  std::string all;
  for (const std::string& part : parts) {
    pack(all, uint64_t{part.size()});
    all += part;
  }
  return move_all(all.size(), [&](size_t done, size_t left) { return ::send(socket, &all[done], left, MSG_NOSIGNAL); });
}

std::optional<Parts> read_parts(int socket, size_t count) {
  Parts parts(count);
  for (std::string& part : parts) {
    uint64_t size = 0;
    if (!read_all(socket, &size, sizeof(size))) return std::nullopt;
    part.resize(size);
    if (!read_all(socket, part.data(), size)) return std::nullopt;
  }
  return parts;
}

}  // namespace ipusim
