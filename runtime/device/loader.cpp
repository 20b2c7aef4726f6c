#include "runtime/device/loader.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "support/bytes.hpp"

namespace ipusim {
namespace {

/// Where a chip's part lies in a tensor that is split between chips.
struct PartBox {
  int64_t offset;
  Shape strides;
  Shape extents;
};

PartBox part_box(const StoredTensor& tensor, uint32_t chip) {
  const Placement::Parts& parts = tensor.placement.parts.value();
  return {parts.starts[chip], {parts.pitch, 1}, {tensor.initial.type().elements() / parts.pitch, parts.run}};
}

}  // namespace

DmaQueue::Target Loader::target(DmaKind kind, TileId tile, TileAddress address) const {
  const uint32_t tiles = executable_.active_tiles();
  return {kind, executable_.chip_of(replica_, tile.value / tiles), TileId{tile.value % tiles}, address.value};
}

void Loader::load_images() const {
  for (uint32_t chip = 0; chip < executable_.chips; ++chip) {
    dma_.write({DmaKind::to_tiles,
                executable_.chip_of(replica_, chip),
                {},
                executable_.code_address.value,
                executable_.active_tiles()},
               executable_.code.bytes());
  }
  auto patch = executable_.patches.begin();
  for (TileId tile; tile.value < executable_.tile_images.size(); ++tile.value) {
    const std::span<const std::byte> original = executable_.tile_images[tile.value].bytes();
    const std::span<std::byte> image =
        dma_.write(target(DmaKind::to_tiles, tile, executable_.image_address), original.size());
    copy_bytes(original, image);
    for (; patch != executable_.patches.end() && patch->tile == tile; ++patch) {
      uint32_t word = 0;
      std::memcpy(&word, &image[patch->word * sizeof(word)], sizeof(word));
      word += executable_.patch_values[size_t{patch->table} * executable_.replicas + replica_];
      std::memcpy(&image[patch->word * sizeof(word)], &word, sizeof(word));
    }
  }
}

void Loader::write(const StoredTensor& tensor, const HostTensor& value) const {
  const Placement& placement = tensor.placement;
  const int64_t size = size_of(value.type().type);
  std::vector<std::byte> part;
  std::optional<ChipId> packed_for;
  for (const Placement::Piece& piece : placement.pieces) {
    const DmaQueue::Target place = target(DmaKind::to_tiles, piece.tile, piece.address);
    if (placement.parts && std::exchange(packed_for, place.chip) != place.chip) {
      const PartBox box = part_box(tensor, piece.tile.value / executable_.active_tiles());
      part.resize(element_count(box.extents) * size);
      pack_strided(&value.bytes()[box.offset * size], box.strides, box.extents, size, part.data());
    }
    const std::span<const std::byte> held = placement.parts ? part : value.bytes();
    pack_strided(&held[piece.offset * size], placement.strides, piece.extents, size,
                 dma_.write(place, element_count(piece.extents) * size).data());
  }
}

void Loader::read(const StoredTensor& tensor, std::span<std::byte> value) const {
  const Placement& placement = tensor.placement;
  const int64_t size = size_of(tensor.initial.type().type);
  const auto read_piece = [&](const Placement::Piece& piece, std::span<std::byte> held) {
    dma_.read(target(DmaKind::from_tile, piece.tile, piece.address), element_count(piece.extents) * size,
              [&placement, &piece, size, held](std::span<const std::byte> bytes) {
                unpack_strided(bytes.data(), placement.strides, piece.extents, size, &held[piece.offset * size]);
              });
  };
  if (!placement.parts) {
    for (const Placement::Piece& piece : placement.pieces) read_piece(piece, value);
    return;
  }
  for (uint32_t chip = 0; chip < executable_.chips; ++chip) {
    const auto is_here = [&](const Placement::Piece& piece) {
      return piece.tile.value / executable_.active_tiles() == chip;
    };
    if (std::ranges::none_of(placement.pieces, is_here)) continue;
    const PartBox box = part_box(tensor, chip);
    std::vector<std::byte> part(element_count(box.extents) * size);
    pack_strided(&value[box.offset * size], box.strides, box.extents, size, part.data());
    for (const Placement::Piece& piece : placement.pieces) {
      if (is_here(piece)) read_piece(piece, part);
    }
    dma_.flush();
    unpack_strided(part.data(), box.strides, box.extents, size, &value[box.offset * size]);
  }
}

void set_checking(Device& device, bool checking, std::span<const Symbol> symbols, TileAddress code_end) {
  device.check(device.driver().set_checking(checking, code_end));
  constexpr std::string_view prefix = "ipusim_vertex_";
  for (const Symbol& entry : symbols) {
    if (!checking || !entry.name.starts_with(prefix)) continue;
    const auto letters = std::ranges::find(symbols, "ipusim_fields_" + entry.name.substr(prefix.size()), &Symbol::name);
    if (letters != symbols.end()) device.check(device.driver().check_codelet(entry.address, letters->address));
  }
}

}  // namespace ipusim
