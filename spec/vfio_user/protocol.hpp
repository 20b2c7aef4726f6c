#pragma once

// The messages of the vfio-user protocol, version 0.1. Region and interrupt structures come from <linux/vfio.h>.

#include <cstdint>

namespace ipusim::vfio_user {

constexpr uint16_t major_version = 0;
constexpr uint16_t minor_version = 1;

/// The specification's default for `max_data_xfer_size`.
constexpr uint32_t max_data_bytes = 1 << 20;
constexpr uint32_t max_descriptors = 8;
constexpr uint64_t page_bytes = 4096;

enum class Command : uint16_t {
  version = 1,
  dma_map = 2,
  dma_unmap = 3,
  device_get_info = 4,
  device_get_region_info = 5,
  device_get_region_io_fds = 6,
  device_get_irq_info = 7,
  device_set_irqs = 8,
  region_read = 9,
  region_write = 10,
  dma_read = 11,
  dma_write = 12,
  device_reset = 13,
};

constexpr uint32_t flag_type_mask = 0xf;
constexpr uint32_t flag_reply = 1;
constexpr uint32_t flag_no_reply = 1 << 4;
constexpr uint32_t flag_error = 1 << 5;

struct Header {
  uint16_t id;
  Command command;
  /// Of the whole message, this header included.
  uint32_t size;
  uint32_t flags;
  uint32_t error;

  [[nodiscard]] bool is_reply() const { return (flags & flag_type_mask) == flag_reply; }
};

/// Followed, optionally, by NUL-terminated JSON.
struct Version {
  uint16_t major;
  uint16_t minor;
};

constexpr uint32_t dma_readable = 1;
constexpr uint32_t dma_writable = 2;

struct DmaMap {
  uint32_t argsz;
  uint32_t flags;
  uint64_t offset;
  uint64_t address;
  uint64_t size;
};

struct DmaUnmap {
  uint32_t argsz;
  uint32_t flags;
  uint64_t address;
  uint64_t size;
};

struct DeviceInfo {
  uint32_t argsz;
  uint32_t flags;
  uint32_t regions;
  uint32_t irqs;
};

struct RegionIoFds {
  uint32_t argsz;
  uint32_t flags;
  uint32_t index;
  uint32_t count;
};

struct IrqSet {
  uint32_t argsz;
  uint32_t flags;
  uint32_t index;
  uint32_t start;
  uint32_t count;
};

struct RegionAccess {
  uint64_t offset;
  uint32_t region;
  uint32_t count;
};

/// This region is the simulator's own, and is not listed. A client that writes to it decides when time passes from then
/// on. Its accesses have 8 bytes. A read gives 0, and like any later command is served once the time has passed.
constexpr uint32_t time_region = 0x54494d45;
/// A write here lets exactly so many cycles pass, up to `max_advance`.
constexpr uint64_t advance_offset = 0;
constexpr uint64_t max_advance = uint64_t{1} << 40;
/// A write here lets time pass until the next thing that is due has been done.
constexpr uint64_t next_event_offset = 8;

struct DmaAccess {
  uint64_t address;
  uint64_t count;
};

}  // namespace ipusim::vfio_user
