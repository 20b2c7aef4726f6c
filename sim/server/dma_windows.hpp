#pragma once

#include <map>
#include <memory>

#include "support/files.hpp"

namespace ipusim::sim {

/// The ranges of its memory that a vfio-user client has lent to the device.
class DmaWindows {
 public:
  struct Window {
    uint64_t size;
    /// These are vfio_user::dma_readable and dma_writable.
    uint32_t flags;
    /// Its first byte. It is null if the client gave no descriptor, and is asked by message.
    std::shared_ptr<std::byte> memory;
  };

  static constexpr size_t max_count = 65535;

  /// Returns an errno, or 0. `file` is negative for memory that is not shared.
  int add(uint64_t address, uint64_t size, uint32_t flags, int file, uint64_t file_offset);
  /// Removes the bytes from `first` to `last`, whichever windows they are in. A client with a virtual IOMMU does not
  /// unmap the same ranges that it has mapped.
  void remove(uint64_t first, uint64_t last);
  /// The part of a window from this address on. Its size is 0 if no window has the address.
  [[nodiscard]] Window at(uint64_t address) const;

 private:
  /// By their first addresses.
  std::map<uint64_t, Window> windows_;
};

}  // namespace ipusim::sim
