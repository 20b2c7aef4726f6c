#pragma once

#include <span>
#include <string>

#include "spec/units.hpp"

namespace ipusim {

/// The place of an instruction in the source, as "FILE:LINE", or nothing if the ELF file does not say. For code that
/// was inlined from the firmware's headers, it is the place of the call.
std::string source_line(std::span<const std::byte> elf, TileAddress pc);

}  // namespace ipusim
