#include "spec/checkpoint_format.hpp"

#include <zstd.h>

#include <map>
#include <memory>

#include "spec/machine/keys.hpp"

namespace ipusim::checkpoint {
namespace {

void require_sound(bool holds) {
  if (!holds) throw InputError("it is damaged");
}

}  // namespace

std::vector<std::byte> compress(std::span<const std::byte> bytes) {
  thread_local const std::unique_ptr<ZSTD_CCtx, size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(), ZSTD_freeCCtx);
  // Most of the bytes are floats, on which the slower levels gain little.
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, -1);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  const size_t room = ZSTD_compressBound(bytes.size());
  const auto frame = std::make_unique_for_overwrite<std::byte[]>(room);
  const size_t size = ZSTD_compress2(context.get(), frame.get(), room, bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) throw UnrecoverableError("cannot compress a checkpoint: {}", ZSTD_getErrorName(size));
  return {frame.get(), frame.get() + size};
}

std::span<const std::byte> take_piece(std::span<const std::byte>& bytes) {
  const size_t size = ZSTD_findFrameCompressedSize(bytes.data(), bytes.size());
  require_sound(ZSTD_isError(size) == 0);
  return std::exchange(bytes, bytes.subspan(size)).first(size);
}

std::vector<std::byte> decompress(std::span<const std::byte> piece, uint64_t most_bytes) {
  // The values that stand for an error are above any limit.
  const uint64_t size = ZSTD_getFrameContentSize(piece.data(), piece.size());
  constexpr uint64_t best_ratio = ZSTD_BLOCKSIZE_MAX / 4;
  require_sound(size <= most_bytes && size / best_ratio <= piece.size());
  std::vector<std::byte> bytes(size);
  require_sound(ZSTD_decompress(bytes.data(), size, piece.data(), piece.size()) == size);
  return bytes;
}

std::vector<std::byte> write_piece(const Contents& contents) {
  Archive archive;
  contents(archive);
  return compress(archive.written());
}

void read_piece(std::span<const std::byte> piece, uint64_t most_bytes, const Contents& contents) {
  const std::vector<std::byte> bytes = decompress(piece, most_bytes);
  Archive archive(bytes);
  contents(archive);
  archive.require_end();
}

void archive_machine(Archive& archive, const Machine& machine) {
  std::map<std::string, uint64_t> values;
  for (const MachineKey& key : machine_keys()) values.emplace(key.path, key.get(machine));
  archive(values);
  for (const MachineKey& key : machine_keys()) {
    const auto stored = values.find(std::string(key.path));
    if (stored != values.end() && stored->second != static_cast<uint64_t>(key.get(machine)))
      throw InputError("it is of another machine, with another value of {}", key.path);
  }
}

void archive_counters(Archive& archive, RunCounters& counters) {
  archive(counters.compute, counters.exchange, counters.sync, counters.host, counters.instructions, counters.syncs,
          counters.exchange_bytes, counters.chip_picojoules, counters.activity.amounts);
}

}  // namespace ipusim::checkpoint
