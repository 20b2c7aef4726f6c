#include "sim/blocks/shared_ranges.hpp"

#include <cstring>

#include "spec/isa/extension.hpp"

namespace ipusim::sim {

void SharedRanges::copy(size_t slot, AddressRange part, std::byte* storage) const {
  std::memcpy(storage + (part.begin - isa::memory_base), blocks_[slot].get() + (part.begin - origins_[slot]),
              part.bytes());
}

void SharedRanges::add(AddressRange range, SharedBlock block, std::byte* storage) {
  unshare(range, false, storage);
  size_t smallest = 0;
  for (size_t i = 0; i < capacity; ++i) {
    if (ends_[i] == 0) blocks_[i].reset();
    if (ends_[i] - begins_[i] < ends_[smallest] - begins_[smallest]) smallest = i;
  }
  if (ends_[smallest] != 0) copy(smallest, {begins_[smallest], ends_[smallest]}, storage);
  begins_[smallest] = origins_[smallest] = range.begin;
  ends_[smallest] = range.end;
  blocks_[smallest] = std::move(block);
  any_ = true;
}

const std::byte* SharedRanges::find(AddressRange range) const {
  for (size_t i = 0; i < capacity; ++i) {
    if (begins_[i] <= range.begin && range.end <= ends_[i]) return blocks_[i].get() + (range.begin - origins_[i]);
  }
  return nullptr;
}

void SharedRanges::unshare(AddressRange range, bool keeps_contents, std::byte* storage) {
  for (size_t i = 0; i < capacity; ++i) {
    if (!range.overlaps({begins_[i], ends_[i]})) continue;
    const AddressRange part{std::max(begins_[i], range.begin), std::min(ends_[i], range.end)};
    if (keeps_contents) copy(i, part, storage);
    AddressRange larger{begins_[i], part.begin}, smaller{part.end, ends_[i]};
    if (larger.bytes() < smaller.bytes()) std::swap(larger, smaller);
    begins_[i] = larger.bytes() != 0 ? larger.begin : 0;
    ends_[i] = larger.bytes() != 0 ? larger.end : 0;
    if (smaller.bytes() == 0) continue;

    // A short rest is cheaper to copy than to keep.
    constexpr uint32_t least_bytes = 256;
    const size_t spare = std::ranges::find(blocks_, SharedBlock()) - blocks_.begin();
    if (spare == capacity || smaller.bytes() < least_bytes) {
      copy(i, smaller, storage);
      continue;
    }
    begins_[spare] = smaller.begin;
    ends_[spare] = smaller.end;
    origins_[spare] = origins_[i];
    blocks_[spare] = blocks_[i];
  }
}

void SharedRanges::unshare_all(std::byte* storage) {
  for (size_t i = 0; i < capacity; ++i) {
    if (ends_[i] != 0) copy(i, {begins_[i], ends_[i]}, storage);
  }
  *this = {};
}

}  // namespace ipusim::sim
