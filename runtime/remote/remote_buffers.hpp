#pragma once

#include "runtime/device/dma_queue.hpp"
#include "runtime/executable/executable.hpp"
#include "runtime/executable/run_mode.hpp"

namespace ipusim {

/// An executable's own part of a device's streaming memory. Make, use and destroy it under a lease.
class RemoteBuffers {
 public:
  /// Throws InputError if the buffers do not fit beside those of other engines.
  RemoteBuffers(Device& device, DmaQueue& dma, const Executable& executable, RunMode mode = RunMode::full);
  RemoteBuffers(const RemoteBuffers&) = delete;
  RemoteBuffers& operator=(const RemoteBuffers&) = delete;
  ~RemoteBuffers();

  [[nodiscard]] uint64_t table_address() const { return table_.address(); }

  /// Where its part begins.
  [[nodiscard]] uint64_t start() const { return start_; }
  /// Whether another engine has remote buffers on the device.
  [[nodiscard]] bool has_neighbours() const { return device_.remote_regions().size() > (bytes_ > 0 ? 1 : 0); }
  /// Those that the executable has values for.
  void write_initial_rows();

  /// Both throw InputError for rows that do not exist.
  void write(size_t buffer, uint32_t replica, int64_t first_row, const HostTensor& rows);
  /// Throws ApplicationError if the row was never written, which stops the tiles.
  HostTensor read(size_t buffer, uint32_t replica, int64_t row);

 private:
  [[nodiscard]] uint64_t address_of(size_t buffer, int64_t first_row, int64_t rows) const;

  Device& device_;
  DmaQueue& dma_;
  const Executable& executable_;
  RunMode mode_;
  DmaMemory table_;
  std::vector<RemoteExtent> extents_;
  uint64_t start_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace ipusim
