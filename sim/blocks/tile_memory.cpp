#include "sim/blocks/tile_memory.hpp"

#include <array>
#include <cstring>

namespace ipusim::sim {

void TileMemory::archive(Archive& archive) {
  if (!archive.same(timing_only_))
    throw InputError("it is of a {} run, and this one is not", timing_only_ ? "full" : "timing-only");
  std::vector<AddressRange> known(known_.begin(), known_.end());
  archive.sequence(known, [&](AddressRange& range) {
    archive(range.begin, range.end);
    archive.require(range.begin < range.end && contains(range.begin, range.bytes()));
    learn(range);
  });

  static constexpr std::array<std::byte, 4096> zeros{};
  if (!archive.is_reading()) archive.written().reserve(archive.written().size() + size() + size() / zeros.size() + 1);
  for (uint32_t offset = 0; offset < size(); offset += zeros.size()) {
    const AddressRange page{isa::memory_base + offset,
                            isa::memory_base + std::min<uint32_t>(size(), offset + zeros.size())};
    const std::byte* const bytes = archive.is_reading() ? nullptr : readable(page);
    bool is_used = bytes != nullptr && std::memcmp(bytes, zeros.data(), page.bytes()) != 0;
    archive(is_used);
    if (!is_used) continue;
    bytes != nullptr ? archive.write({bytes, page.bytes()}) : archive.bytes({storage(page.begin), page.bytes()});
  }
}

}  // namespace ipusim::sim
