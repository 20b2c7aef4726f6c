#include "sim/chip/chip_health.hpp"

#include <algorithm>

#include "spec/isa/extension.hpp"

namespace ipusim::sim {
namespace {

auto within(TileId tile, uint64_t address, uint64_t bytes) {
  return [=](const ChipHealth::Cell& cell) { return cell.tile == tile && cell.address.value - address < bytes; };
}

}  // namespace

template <typename Predicate>
void ChipHealth::check(Predicate applies) {
  for (const auto& [cells, cause] : {std::pair{&stuck_, FaultCause::bad_cell}, {&flipped_, FaultCause::parity_error}}) {
    const auto found = std::ranges::find_if(*cells, applies);
    if (found == cells->end()) continue;
    ++parity_errors;
    throw Trap(Fault{.cause = cause, .value = found->address.value, .chip = chip_, .tile = found->tile});
  }
}

void ChipHealth::scrub(uint32_t tiles) {
  check([&](const Cell& cell) { return cell.tile.value < tiles; });
}

void ChipHealth::check_read(TileId tile, uint64_t address, uint64_t bytes) { check(within(tile, address, bytes)); }

void ChipHealth::note_write(TileId tile, uint64_t address, uint64_t bytes) {
  std::erase_if(flipped_, within(tile, address, bytes));
}

void ChipHealth::settle(TileId tile, std::span<std::byte> memory) {
  note_write(tile, isa::memory_base, memory.size());
  for (const Cell& cell : stuck_) {
    if (cell.tile == tile) memory[cell.address.value - isa::memory_base] |= std::byte{1} << cell.bit;
  }
}

void ChipHealth::reset() {
  ready = false;
  flipped_.clear();
  hung_.clear();
}

void ChipHealth::archive(Archive& archive, const Machine& machine) {
  archive(ready, parity_errors, hangs, hung_);
  for (std::vector<Cell>* cells : {&flipped_, &stuck_}) {
    // A reset keeps stuck cells, so a damaged list must not be taken over.
    std::vector<Cell> found = *cells;
    archive.sequence(found, [&](Cell& cell) {
      archive(cell.tile, cell.address, cell.bit);
      archive.require(cell.tile.value < machine.chip.tiles && cell.bit < 8 &&
                      cell.address.value - isa::memory_base < machine.tile.memory);
    });
    *cells = std::move(found);
  }
}

}  // namespace ipusim::sim
