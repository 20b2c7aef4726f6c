#include "sim/chip/tile_array.hpp"

#include <sys/mman.h>

#include "support/error.hpp"

namespace ipusim::sim {
namespace {

constexpr int64_t page_bytes = 4096;

}  // namespace

TileArray::TileArray(const TileEnvironment& environment)
    : stride_(round_up(environment.machine.tile.memory + int64_t{TileMemory::slack_bytes}, page_bytes)),
      memory_(stride_ * environment.machine.chip.tiles, PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE) {
  if (!memory_)
    throw UnrecoverableError("cannot reserve address space for chip {}: {}", environment.chip.value, errno_text());
  // Where huge pages are the host's default, touching one tile would cost the memory of several.
  ::madvise(memory_.bytes().data(), memory_.bytes().size(), MADV_NOHUGEPAGE);
  for (TileId tile; tile.value < environment.machine.chip.tiles; ++tile.value) {
    const auto memory = memory_.bytes().subspan(tile.value * stride_, environment.machine.tile.memory);
    tiles_.push_back(std::make_unique<Tile>(fmt::format("tile{}", tile.value).c_str(), environment, tile, memory));
    cores_.push_back(&tiles_.back()->core);
  }
  core_bytes_ = cores_.front()->state_bytes();
}

void TileArray::clear() {
  ::madvise(memory_.bytes().data(), memory_.bytes().size(), MADV_DONTNEED);
  for (const auto& tile : tiles_) {
    tile->core.memory().note_zeroed();
    tile->reset();
  }
}

void TileArray::clear(TileId tile) {
  TileMemory& memory = core(tile).memory();
  ::madvise(memory.storage(), stride_, MADV_DONTNEED);
  memory.note_zeroed();
}

}  // namespace ipusim::sim
