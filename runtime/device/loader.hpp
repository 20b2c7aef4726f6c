#pragma once

// Moving an executable's contents to and from the tiles. Nothing is sure to have happened until the queue is flushed.

#include "runtime/device/dma_queue.hpp"
#include "runtime/executable/executable.hpp"

namespace ipusim {

/// One replica of an executable, on a device.
class Loader {
 public:
  Loader(DmaQueue& dma, const Executable& executable, uint32_t replica)
      : dma_(dma), executable_(executable), replica_(replica) {}

  /// The firmware and each tile's commands.
  void load_images() const;
  /// `value` has the tensor's type.
  void write(const StoredTensor& tensor, const HostTensor& value) const;
  /// Fills `value`, which has the tensor's size, with what is on the tiles. Elements that no tile holds are left alone.
  void read(const StoredTensor& tensor, std::span<std::byte> value) const;

 private:
  /// `tile` counts the executable's images.
  [[nodiscard]] DmaQueue::Target target(DmaKind kind, TileId tile, TileAddress address) const;

  DmaQueue& dma_;
  const Executable& executable_;
  uint32_t replica_;
};

/// Turns the device's checks on or off, before a program is loaded, and tells it of the codelets among these symbols.
void set_checking(Device& device, bool checking, std::span<const Symbol> symbols, TileAddress code_end);

}  // namespace ipusim
