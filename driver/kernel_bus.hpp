#pragma once

#include <map>

#include "driver/bus.hpp"
#include "support/files.hpp"

namespace ipusim::driver {

/// The bus through Linux's driver, which is in driver/linux.
///
/// The kernel owns configuration space and the MSI-X table, and has enabled the function. Writes that would enable it
/// therefore do nothing, a function-level reset is the kernel's, and other writes there are refused.
class KernelBus : public Bus {
 public:
  /// `device` is an open /dev/ipuN.
  explicit KernelBus(FileDescriptor device) : device_(std::move(device)) {}

  Status read(pci::Region region, uint64_t offset, std::span<std::byte> data) override;
  Status write(pci::Region region, uint64_t offset, std::span<const std::byte> data) override;
  Status map(size_t bytes, DmaBuffer& buffer) override;
  void unmap(const DmaBuffer& buffer) override;
  Status wait(bool& interrupted) override;

 private:
  struct Buffer {
    uint64_t mmap_offset;
    Mapping mapping;
  };

  [[nodiscard]] Status configure(pci::Region region, uint64_t offset, std::span<const std::byte> data) const;
  [[nodiscard]] Status request(unsigned long command, void* argument) const;

  FileDescriptor device_;
  /// By the address that the device uses.
  std::map<uint64_t, Buffer> buffers_;
};

}  // namespace ipusim::driver
