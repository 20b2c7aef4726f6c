#include "sim/server/dma_windows.hpp"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>

#include "spec/vfio_user/protocol.hpp"

namespace ipusim::sim {

int DmaWindows::add(uint64_t address, uint64_t size, uint32_t flags, int file, uint64_t file_offset) {
  const uint64_t last = address + size - 1;
  if (size == 0 || last < address) return EINVAL;
  if (windows_.size() >= max_count) return ENOSPC;
  if (auto before = windows_.upper_bound(last); before != windows_.begin()) {
    --before;
    if (before->first + before->second.size - 1 >= address) return EEXIST;
  }
  Window window{size, flags};
  if (file >= 0) {
    // Touching a mapping beyond its file's end would kill the process.
    struct stat status {};
    if (::fstat(file, &status) != 0) return errno;
    const auto file_bytes = static_cast<uint64_t>(status.st_size);
    if (file_offset > file_bytes || size > file_bytes - file_offset) return EINVAL;
    const int protection = ((flags & vfio_user::dma_readable) != 0 ? PROT_READ : 0) |
                           ((flags & vfio_user::dma_writable) != 0 ? PROT_WRITE : 0);
    const auto mapping =
        std::make_shared<Mapping>(size, protection, MAP_SHARED, file, static_cast<int64_t>(file_offset));
    if (!*mapping) return errno;
    window.memory = {mapping, mapping->bytes().data()};
  }
  windows_.emplace(address, std::move(window));
  return 0;
}

void DmaWindows::remove(uint64_t first, uint64_t last) {
  if (Window above = at(last + 1); above.size != 0 && last + 1 != 0) windows_.try_emplace(last + 1, std::move(above));
  const auto after = windows_.erase(windows_.lower_bound(first), windows_.upper_bound(last));
  if (after == windows_.begin()) return;
  auto& [start, below] = *std::prev(after);
  below.size = std::min(below.size, first - start);
}

DmaWindows::Window DmaWindows::at(uint64_t address) const {
  const auto after = windows_.upper_bound(address);
  if (after == windows_.begin()) return {};
  const auto& [start, window] = *std::prev(after);
  const uint64_t offset = address - start;
  if (offset >= window.size) return {};
  return {window.size - offset, window.flags, {window.memory, window.memory ? window.memory.get() + offset : nullptr}};
}

}  // namespace ipusim::sim
