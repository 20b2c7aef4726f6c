#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "sim/base/extent.hpp"

namespace ipusim::sim {

/// Bytes that several tiles have received alike. They never change, and TileMemory::slack_bytes follow them.
using SharedBlock = std::shared_ptr<const std::byte[]>;

/// The ranges of a tile's memory whose contents are in shared blocks, and not yet in the tile's own storage.
///
/// Most of what a tile receives is an operand that many others receive too, that it only reads, and that a later
/// exchange overwrites. Such bytes are then never copied to the tile. Calls take `storage`, which is where the tile's
/// own byte at isa::memory_base is.
class SharedRanges {
 public:
  [[nodiscard]] bool overlap(AddressRange range) const {
    if (!any_) return false;
    // Without branches, this is a few SIMD instructions.
    uint32_t found = 0;
    for (size_t i = 0; i < capacity; ++i)
      found |= static_cast<uint32_t>(begins_[i] < range.end) & static_cast<uint32_t>(range.begin < ends_[i]);
    return found != 0;
  }
  [[nodiscard]] bool any() const { return any_; }

  /// The range now holds the block. Pointers that `find` has given become invalid.
  void add(AddressRange range, SharedBlock block, std::byte* storage);
  /// Where the bytes are, if one block has them all, and otherwise null.
  [[nodiscard]] const std::byte* find(AddressRange range) const;
  /// Makes the storage hold these bytes. If they are all about to be overwritten, `keeps_contents` may be false.
  void unshare(AddressRange range, bool keeps_contents, std::byte* storage);
  /// The same for all of them, which also lets go of the blocks.
  void unshare_all(std::byte* storage);

 private:
  static constexpr size_t capacity = 8;

  /// Copies a part of one range to the storage.
  void copy(size_t slot, AddressRange part, std::byte* storage) const;

  bool any_ = false;
  /// Both are 0 in a slot that has no range.
  std::array<uint32_t, capacity> begins_{};
  std::array<uint32_t, capacity> ends_{};
  /// The tile address of each block's first byte.
  std::array<uint32_t, capacity> origins_{};
  /// A slot keeps its block until the next `add`, since an instruction may still be reading it.
  std::array<SharedBlock, capacity> blocks_;
};

}  // namespace ipusim::sim
