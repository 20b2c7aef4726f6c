#include "runtime/device/loader.hpp"

#include <cstring>

#include "support/bytes.hpp"

namespace ipusim {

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
  const int64_t size = size_of(value.type().type);
  for (const Placement::Piece& piece : tensor.placement.pieces) {
    const auto place =
        dma_.write(target(DmaKind::to_tiles, piece.tile, piece.address), element_count(piece.extents) * size);
    pack_strided(&value.bytes()[piece.offset * size], tensor.placement.strides, piece.extents, size, place.data());
  }
}

void Loader::read(const StoredTensor& tensor, std::span<std::byte> value) const {
  const int64_t size = size_of(tensor.initial.type().type);
  const Placement& placement = tensor.placement;
  for (const Placement::Piece& piece : placement.pieces) {
    dma_.read(target(DmaKind::from_tile, piece.tile, piece.address), element_count(piece.extents) * size,
              [&placement, &piece, size, value](std::span<const std::byte> bytes) {
                unpack_strided(bytes.data(), placement.strides, piece.extents, size, &value[piece.offset * size]);
              });
  }
}

}  // namespace ipusim
