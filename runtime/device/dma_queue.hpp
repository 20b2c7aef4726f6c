#pragma once

#include <functional>
#include <vector>

#include "runtime/device/device.hpp"
#include "spec/host_memory.hpp"

namespace ipusim {

/// Gathers DMA transfers into lists, through one window of DMA memory. Use it under a lease.
/// Transfers keep their order, and are only sure to have happened after `flush`.
class DmaQueue {
 public:
  /// The most that one transfer can move.
  static constexpr size_t window_bytes = max_dma_bytes;

  struct Target {
    DmaKind kind;
    ChipId chip;
    TileId tile;
    uint64_t address = 0;
    uint32_t tile_count = 1;
  };

  explicit DmaQueue(Device& device);

  /// Returns the place for the bytes to write, which the caller fills before the next call.
  std::span<std::byte> write(const Target& target, size_t bytes);
  void write(const Target& target, std::span<const std::byte> bytes);

  /// `consume` gets the bytes during a later call.
  void read(const Target& target, size_t bytes, std::function<void(std::span<const std::byte>)> consume);

  /// Makes a range of a chip's streaming memory unwritten.
  void discard(ChipId chip, uint64_t address, uint64_t bytes);
  void flush();

 private:
  struct Read {
    std::span<const std::byte> bytes;
    std::function<void(std::span<const std::byte>)> consume;
  };

  /// Its data, if it has any, is at `used_`.
  void append(const Target& target, uint64_t bytes);

  Device& device_;
  DmaMemory memory_;
  uint32_t count_ = 0;
  size_t used_ = 0;
  std::vector<Read> reads_;
};

}  // namespace ipusim
