#pragma once
// A system whose chips are divided between several device processes, its ranks. Each has a socket to its host, which
// relays between them: the device writes a part for every rank, and then reads the part that every rank has for it.

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "spec/units.hpp"

namespace ipusim {

/// Which chips one rank simulates: an even share of the first `chips`, in order. By default that is all there are.
struct Share {
  uint32_t rank = 0;
  uint32_t ranks = 1;
  uint32_t chips = 0;

  /// The rank that simulates the chip. For a chip that is not used, the result is `ranks` or more.
  [[nodiscard]] uint32_t owner_of(ChipId chip) const { return ranks == 1 ? 0 : chip.value * ranks / chips; }
  /// The rank that keeps the times of the chip's links. The last has those of the chips that are not used.
  [[nodiscard]] uint32_t keeper_of(ChipId chip) const { return std::min(owner_of(chip), ranks - 1); }
  [[nodiscard]] bool holds(ChipId chip) const { return owner_of(chip) == rank; }
};

/// One string of bytes for each rank, in the order of the ranks.
using Parts = std::vector<std::string>;

/// Each part is its size, as a uint64_t, and its bytes. These block, and fail only if the other end has closed.
bool write_parts(int socket, const Parts& parts);
std::optional<Parts> read_parts(int socket, size_t count);

}  // namespace ipusim
