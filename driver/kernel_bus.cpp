#include "driver/kernel_bus.hpp"

#include <sys/ioctl.h>
#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "driver/linux/ipu_ioctl.h"

namespace ipusim::driver {
namespace {

ipu_access access_of(pci::Region region, uint64_t offset, std::span<const std::byte> data) {
  return {static_cast<uint32_t>(region), static_cast<uint32_t>(data.size()), offset,
          reinterpret_cast<uintptr_t>(data.data())};
}

}  // namespace

Status KernelBus::request(unsigned long command, void* argument) const {
  if (::ioctl(device_.get(), command, argument) >= 0) return Status::ok;
  return errno == ENODEV ? Status::removed : errno == ENOTTY ? Status::wrong_device : Status::refused;
}

Status KernelBus::read(pci::Region region, uint64_t offset, std::span<std::byte> data) {
  if (region == pci::Region::description && data.size() % 4 != 0) {
    // The kernel reads a BAR in whole words.
    const size_t whole = data.size() / 4 * 4;
    std::array<std::byte, 4> last{};
    const Status status = read(region, offset + whole, last);
    std::copy_n(last.begin(), data.size() - whole, &data[whole]);
    return status == Status::ok && whole > 0 ? read(region, offset, data.first(whole)) : status;
  }
  ipu_access access = access_of(region, offset, data);
  return request(IPU_IOCTL_READ, &access);
}

Status KernelBus::write(pci::Region region, uint64_t offset, std::span<const std::byte> data) {
  if (region == pci::Region::config || region == pci::Region::msix) return configure(region, offset, data);
  ipu_access access = access_of(region, offset, data);
  return request(IPU_IOCTL_WRITE, &access);
}

Status KernelBus::configure(pci::Region region, uint64_t offset, std::span<const std::byte> data) const {
  uint32_t value = 0;
  if (data.size() > sizeof(value)) return Status::refused;
  std::memcpy(&value, data.data(), data.size());
  if (region == pci::Region::msix)
    return offset == pci::vector_control_offset && value == 0 ? Status::ok : Status::refused;
  if (offset == pci::device_control_offset && (value & pci::device_control_reset) != 0)
    return request(IPU_IOCTL_RESET, nullptr);
  const bool enables = (offset == pci::command_offset && value == (pci::command_memory | pci::command_bus_master)) ||
                       (offset == pci::msix_control_offset && value == pci::msix_enable);
  return enables ? Status::ok : Status::refused;
}

Status KernelBus::map(size_t bytes, DmaBuffer& buffer) {
  ipu_buffer wanted{.bytes = std::max<size_t>(bytes, 1)};
  if (const Status status = request(IPU_IOCTL_ALLOCATE, &wanted); status != Status::ok) return status;
  Mapping mapping(wanted.bytes, PROT_READ | PROT_WRITE, MAP_SHARED, device_.get(),
                  static_cast<int64_t>(wanted.mmap_offset));
  if (!mapping) {
    (void)request(IPU_IOCTL_FREE, &wanted);
    return Status::refused;
  }
  buffer = {mapping.bytes().first(bytes), wanted.address};
  buffers_[wanted.address] = {wanted.mmap_offset, std::move(mapping)};
  return Status::ok;
}

void KernelBus::unmap(const DmaBuffer& buffer) {
  const auto found = buffers_.extract(buffer.address);
  if (!found) return;
  ipu_buffer unwanted{.mmap_offset = found.mapped().mmap_offset};
  (void)request(IPU_IOCTL_FREE, &unwanted);
}

Status KernelBus::wait(bool& interrupted) {
  constexpr unsigned long patience_ms = 20;
  const int result = ::ioctl(device_.get(), IPU_IOCTL_WAIT, patience_ms);
  interrupted = result > 0;
  return result >= 0 || errno == EINTR ? Status::ok : Status::lost;
}

}  // namespace ipusim::driver
