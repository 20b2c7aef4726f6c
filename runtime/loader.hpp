#pragma once

// Moving an executable's contents to and from the tiles. Nothing is sure to have happened until the queue is flushed.

#include "runtime/dma_queue.hpp"
#include "runtime/executable.hpp"

namespace ipusim {

/// The firmware and each tile's commands, for one replica.
void load_images(DmaQueue& dma, const Executable& executable, ChipId chip);

/// `value` has the tensor's type.
void write_placed(DmaQueue& dma, const StoredTensor& tensor, ChipId chip, const HostTensor& value);

/// Fills `value`, which has the tensor's size, with what is on the tiles. Elements that no tile holds are left alone.
void read_placed(DmaQueue& dma, const StoredTensor& tensor, ChipId chip, std::span<std::byte> value);

}  // namespace ipusim
