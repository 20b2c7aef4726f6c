#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "spec/pci.hpp"

namespace ipusim::driver {

enum class [[nodiscard]] Status{
    ok,
    /// The device cannot be reached, and will not be again.
    lost,
    /// Another host owns the device.
    busy,
    /// The device or the host's kernel turned the request down.
    refused,
    /// What answered is not an IPU with this register map.
    wrong_device,
    /// The device's own clock passed the deadline.
    timed_out,
    /// The device stopped with a fault.
    faulted,
    /// The device reads as all ones: it has left its slot.
    removed,
    /// The board controller did not answer before the deadline.
    board_silent,
    /// It answered, but not with `done`. MAILBOX_STATUS says what.
    board_refused,
};

/// Host memory that the device can reach. It starts as zeros.
struct DmaBuffer {
  std::span<std::byte> bytes;
  /// Where the device sees it.
  uint64_t address = 0;
};

/// All that the driver needs from its platform. One thread at a time may use a bus.
class Bus {
 public:
  virtual ~Bus() = default;

  virtual Status read(pci::Region region, uint64_t offset, std::span<std::byte> data) = 0;

  /// Writes are posted: they keep their order, and may return before the device has seen them.
  virtual Status write(pci::Region region, uint64_t offset, std::span<const std::byte> data) = 0;

  /// The memory is coherent: each side sees the other's writes, at the latest after a register access.
  virtual Status map(size_t bytes, DmaBuffer& buffer) = 0;
  virtual void unmap(const DmaBuffer& buffer) = 0;

  /// This memory need not be coherent. The caller passes each part that it has written to `sync_for_device`, and each
  /// part that it is about to read to `sync_for_host`. Those calls take effect in order.
  virtual Status map_streaming(size_t bytes, DmaBuffer& buffer) { return map(bytes, buffer); }
  virtual Status sync_for_device(const DmaBuffer& /*part*/) { return Status::ok; }
  virtual Status sync_for_host(const DmaBuffer& /*part*/) { return Status::ok; }

  /// Waits for an interrupt, but only briefly in wall time, so that callers can report progress or give up.
  /// Sets `interrupted` if one has come since the last call.
  virtual Status wait(bool& interrupted) = 0;
};

}  // namespace ipusim::driver
