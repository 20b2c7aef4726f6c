#include "runtime/device/checkpoint_file.hpp"

#include <xxhash.h>

#include "runtime/device/management_client.hpp"
#include "support/bytes.hpp"
#include "support/files.hpp"
#include "support/internal_error.hpp"

namespace ipusim::checkpoint {
namespace {

constexpr size_t most_host_bytes = 1'000'000'000;
constexpr size_t most_file_bytes = size_t{1} << 38;
constexpr size_t transfer_bytes = 4 << 20;

void archive_host(Archive& archive, const Machine& machine, const HostState& host) {
  archive_machine(archive, machine);
  if (!archive.same(host.identity))
    throw InputError("it is of another program, or of one with other weights or options");
  host.contents(archive);
}

}  // namespace

void check_possible(const Device& device, const CheckpointOptions& options) {
  if (options.save.empty() && options.restore.empty()) return;
  if (options.at < Cycles{}) throw InputError("a checkpoint's cycle cannot be negative");
  if (device.share().ranks > 1) throw InputError("a checkpoint needs all the chips in one process");
  if (has_rtl(device)) throw InputError("a checkpoint cannot hold the state of RTL, so a machine with any has none");
  if (options.save.empty()) return;
  // This is found out before the run, which may be long.
  const std::filesystem::path folder = std::filesystem::absolute(options.save).parent_path();
  if (std::error_code ignored;
      !std::filesystem::is_directory(folder, ignored) || std::filesystem::is_directory(options.save, ignored))
    throw InputError("cannot write the checkpoint {}: it is not a file in a folder that exists", options.save);
}

std::span<const std::byte> parse(std::span<const std::byte> file, const Machine& machine, const HostState& host) {
  Preamble preamble{.signature = {}};
  if (file.size() >= sizeof(preamble)) std::memcpy(&preamble, file.data(), sizeof(preamble));
  if (preamble.signature != Preamble().signature) throw InputError("it is not a checkpoint");
  if (preamble.format > version)
    throw InputError("it has version {} of the format, and this ipusim reads up to {}; use a newer one",
                     preamble.format, version);
  file = file.subspan(sizeof(preamble));
  if (preamble.format == 0 || preamble.zero != 0 || preamble.checksum != XXH3_64bits(file.data(), file.size()))
    throw InputError("it is damaged or cut short");
  read_piece(take_piece(file), most_host_bytes, [&](Archive& archive) { archive_host(archive, machine, host); });
  return file;
}

Restorer::Restorer(const std::string& path, const Machine& machine, const HostState& host)
    : file_(read_file(path, most_file_bytes)) {
  try {
    device_part_ = parse(std::as_bytes(std::span(file_)), machine, host);
  } catch (const InputError& error) {
    throw InputError("cannot restore {}: {}", path, error.what());
  }
}

void Restorer::start(Device& device, DmaQueue& dma, Cycles limit) && {
  for (size_t done = 0; done < device_part_.size(); done += transfer_bytes)
    dma.write({DmaKind::to_checkpoint},
              device_part_.subspan(done, std::min(transfer_bytes, device_part_.size() - done)));
  dma.flush();
  device.check(device.driver().restore(limit));
  device_part_ = {};
  std::string().swap(file_);
}

void save_and_resume(Device& device, DmaQueue& dma, const CheckpointOptions& options, const HostState& host) {
  std::vector<std::byte> bytes = write_piece([&](Archive& archive) {
    archive_host(archive, device.machine(), host);
    if (archive.written().size() > most_host_bytes)
      throw InputError("a checkpoint holds the run's outputs so far, which may take {} bytes at most", most_host_bytes);
  });
  uint64_t left = 0;
  device.check(device.driver().checkpoint_bytes(left));
  bytes.reserve(bytes.size() + left);
  for (uint64_t part = 0; left > 0; left -= part) {
    dma.read({DmaKind::from_checkpoint}, part = std::min(left, transfer_bytes),
             [&](std::span<const std::byte> read) { bytes.insert(bytes.end(), read.begin(), read.end()); });
  }
  dma.flush();
  const Preamble preamble{.checksum = XXH3_64bits(bytes.data(), bytes.size())};
  write_file(options.save, std::array<std::span<const std::byte>, 2>{std::as_bytes(std::span(&preamble, 1)), bytes});
  if (options.on_saved) call_back(options.on_saved);
  device.check(device.driver().resume());
}

}  // namespace ipusim::checkpoint
