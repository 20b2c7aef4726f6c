#include "sim/checkpointer.hpp"

#include <tbb/parallel_for.h>

#include "spec/checkpoint_format.hpp"

namespace ipusim::sim {
namespace {

constexpr size_t blocks_in_piece = 2048;
/// More than a piece of streaming memory has, and more than a tile's has beside its memory.
constexpr uint64_t small_piece_bytes = 4 << 20;

}  // namespace

Checkpointer::Checkpointer(const Machine& machine, const DeviceParts& parts) : machine_(machine), parts_(parts) {
  parts.scheduler.on_pause = [this] { attempt(&Checkpointer::save); };
  parts.host_link.load_checkpoint = [this] { attempt(&Checkpointer::load); };
}

void Checkpointer::attempt(void (Checkpointer::*action)()) {
  try {
    if (parts_.host_link.has_rtl || parts_.host_link.streaming_memory.socket.size() > 0)
      throw InputError("a checkpoint cannot hold the state of RTL, or of a memory outside the device");
    if (std::ranges::any_of(parts_.chips, [](const auto& chip) { return chip->here() == nullptr; }))
      throw InputError("a checkpoint needs all the chips in one process");
    (this->*action)();
  } catch (const InputError& error) {
    complaint_ = error.what();
    // What has been read so far must not be looked at.
    parts_.scheduler.stop();
    throw Trap(FaultCause::bad_checkpoint);
  }
}

void Checkpointer::archive_state(Archive& archive, uint64_t& remote_pieces) {
  if (!archive.same(checkpoint::version)) throw InputError("it is of another version than {}", checkpoint::version);
  checkpoint::archive_machine(archive, machine_);
  const bool timing_only = is_timing_only();
  if (archive.is_reading()) {
    for (const auto& chip : parts_.chips) {
      chip->here()->clear();
      chip->here()->set_timing_only(timing_only);
    }
    parts_.host_link.apply_checks();
    parts_.host_link.streaming_memory.clear();
  }
  archive(remote_pieces, parts_.scheduler, parts_.host_link.streams, parts_.host_link.streaming_memory, parts_.board);
  parts_.links.archive(archive, timing_only);
  for (const auto& chip : parts_.chips) chip->health.archive(archive, machine_);
}

void Checkpointer::archive_tile(Archive& archive, size_t number) {
  Core& core = parts_.chips[number / machine_.chip.tiles]->here()->core(TileId{number % machine_.chip.tiles});
  archive(core, core.memory());
}

void Checkpointer::save() {
  SparseMemory& remote = parts_.host_link.streaming_memory.contents();
  const std::vector<uint64_t> blocks = remote.block_numbers();
  uint64_t remote_pieces = ceil_div(std::ssize(blocks), blocks_in_piece);
  std::vector<std::vector<std::byte>> pieces(tile_count() + remote_pieces);
  tbb::parallel_for(size_t{0}, pieces.size(), [&](size_t index) {
    pieces[index] = checkpoint::write_piece([&](Archive& archive) {
      if (index < tile_count()) return archive_tile(archive, index);
      const auto rest = std::span(blocks).subspan((index - tile_count()) * blocks_in_piece);
      remote.archive(archive, {rest.begin(), rest.begin() + std::min<ptrdiff_t>(std::ssize(rest), blocks_in_piece)});
    });
  });
  CheckpointBuffer& buffer = parts_.host_link.dma.checkpoint = {};
  buffer.add(checkpoint::write_piece([&](Archive& archive) { archive_state(archive, remote_pieces); }));
  for (std::vector<std::byte>& piece : pieces) buffer.add(std::move(piece));
}

void Checkpointer::load() {
  CheckpointBuffer& buffer = parts_.host_link.dma.checkpoint;
  const size_t size = buffer.size();
  const auto bytes = std::make_unique_for_overwrite<std::byte[]>(size);
  buffer.take({bytes.get(), size});
  std::span<const std::byte> rest(bytes.get(), size);

  // The first piece has the messages on the links, which a tile's list can make several times its memory.
  const uint64_t most_state_bytes =
      small_piece_bytes * (4 + machine_.chips) + 32 * machine_.chips * machine_.chip.tiles * machine_.tile.memory;
  uint64_t remote_pieces = 0;
  checkpoint::read_piece(checkpoint::take_piece(rest), most_state_bytes,
                         [&](Archive& archive) { archive_state(archive, remote_pieces); });
  std::vector<std::span<const std::byte>> tiles(tile_count());
  for (auto& piece : tiles) piece = checkpoint::take_piece(rest);
  tbb::parallel_for(size_t{0}, tiles.size(), [&](size_t index) {
    checkpoint::read_piece(tiles[index], small_piece_bytes + 5 * machine_.tile.memory,
                           [&](Archive& archive) { archive_tile(archive, index); });
  });
  for (; remote_pieces > 0; --remote_pieces) {
    checkpoint::read_piece(checkpoint::take_piece(rest), small_piece_bytes, [&](Archive& archive) {
      parts_.host_link.streaming_memory.contents().archive(archive, {});
    });
  }
  if (!rest.empty()) throw InputError("it is damaged");
  for (const auto& chip : parts_.chips.first(parts_.scheduler.started_chips())) chip->here()->rejoin_sync();
}

}  // namespace ipusim::sim
