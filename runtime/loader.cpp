#include "runtime/loader.hpp"

#include <cstring>

#include "spec/bytes.hpp"

namespace ipusim {

void load_images(DmaQueue& dma, const Executable& executable, ChipId chip) {
  const auto tiles = static_cast<uint32_t>(executable.tile_images.size());
  dma.write({DmaKind::to_tiles, chip, {}, executable.code_address.value, tiles}, executable.code.bytes());
  auto patch = executable.patches.begin();
  for (TileId tile; tile.value < tiles; ++tile.value) {
    const std::span<const std::byte> original = executable.tile_images[tile.value].bytes();
    const std::span<std::byte> image =
        dma.write({DmaKind::to_tiles, chip, tile, executable.image_address.value}, original.size());
    copy_bytes(original, image);
    for (; patch != executable.patches.end() && patch->tile == tile; ++patch) {
      uint32_t word = 0;
      std::memcpy(&word, &image[patch->word * sizeof(word)], sizeof(word));
      word += executable.patch_values[size_t{patch->table} * executable.replicas + chip.value];
      std::memcpy(&image[patch->word * sizeof(word)], &word, sizeof(word));
    }
  }
}

void write_placed(DmaQueue& dma, const StoredTensor& tensor, ChipId chip, const HostTensor& value) {
  const int64_t size = size_of(value.type().type);
  for (const Placement::Piece& piece : tensor.placement.pieces) {
    const auto place =
        dma.write({DmaKind::to_tiles, chip, piece.tile, piece.address.value}, element_count(piece.extents) * size);
    pack_strided(&value.bytes()[piece.offset * size], tensor.placement.strides, piece.extents, size, place.data());
  }
}

void read_placed(DmaQueue& dma, const StoredTensor& tensor, ChipId chip, std::span<std::byte> value) {
  const int64_t size = size_of(tensor.initial.type().type);
  const Placement& placement = tensor.placement;
  for (const Placement::Piece& piece : placement.pieces) {
    dma.read({DmaKind::from_tile, chip, piece.tile, piece.address.value}, element_count(piece.extents) * size,
             [&placement, &piece, size, value](std::span<const std::byte> bytes) {
               unpack_strided(bytes.data(), placement.strides, piece.extents, size, &value[piece.offset * size]);
             });
  }
}

}  // namespace ipusim
