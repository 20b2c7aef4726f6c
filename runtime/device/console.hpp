#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "runtime/device/dma_queue.hpp"

namespace ipusim {

/// Given what one `write` call of a tile wrote, and the number of the file.
using ConsoleReader = std::function<void(ChipId, TileId, int file, std::string_view text)>;

/// Reads up to `most` consoles that have anything in them now. Each read lets the tiles run on and write more.
void drain_consoles(Device& device, DmaQueue& dma, uint32_t most, const ConsoleReader& reader);

/// Formats what a tile's `printf` wrote. Other text stays as it is.
std::string format_print(std::string_view record);

}  // namespace ipusim
