#pragma once

// What the DWARF data of tile code says.

#include <span>
#include <string>
#include <vector>

#include "spec/units.hpp"

namespace ipusim {

/// The place of an instruction in the source, as "FILE:LINE", or nothing if the ELF file does not say. For code that
/// was inlined from the firmware's headers, it is the place of the call.
std::string source_line(std::span<const std::byte> elf, TileAddress pc);

struct StructMember {
  std::string name;
  /// Without its namespace, such as "Span<float>".
  std::string type;
};

/// The data members, in order, of the struct that a global pointer points to. There are none if the file does not say.
std::vector<StructMember> members_behind(std::span<const std::byte> elf, std::string_view pointer);

}  // namespace ipusim
