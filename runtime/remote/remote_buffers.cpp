#include "runtime/remote/remote_buffers.hpp"

#include <algorithm>

#include "support/bytes.hpp"
#include "support/error.hpp"

namespace ipusim {
namespace {

constexpr size_t piece_bytes = 1 << 20;

}  // namespace

RemoteBuffers::RemoteBuffers(Device& device, DmaQueue& dma, const Executable& executable, RunMode mode)
    : device_(device),
      dma_(dma),
      executable_(executable),
      mode_(mode),
      table_(device, executable.remote_buffers.size() * sizeof(RemoteExtent)) {
  const auto size = static_cast<uint64_t>(device.machine().streaming_memory.size);
  for (const RemoteBufferInfo& buffer : executable.remote_buffers) {
    extents_.push_back({bytes_, static_cast<uint32_t>(buffer.row.bytes()), static_cast<uint32_t>(buffer.repeats)});
    bytes_ += round_up(buffer.row.bytes() * buffer.repeats, remote_alignment);
    if (bytes_ > size)
      throw InputError("remote buffer '{}' ends at {} bytes, and a chip has {} of streaming memory", buffer.name,
                       bytes_, size);
  }
  if (bytes_ == 0) return;

  for (const auto& [start, bytes] : device.remote_regions()) {
    if (start - start_ < bytes_) start_ = start + bytes;
  }
  if (bytes_ > size - start_)
    throw InputError("other engines leave no {} bytes of streaming memory for the remote buffers", bytes_);
  device.remote_regions()[start_] = bytes_;
  for (RemoteExtent& extent : extents_) extent.address += start_;
  copy_bytes(std::as_bytes(std::span(extents_)), table_.bytes());
}

void RemoteBuffers::write_initial_rows() {
  for (size_t buffer = 0; buffer < extents_.size(); ++buffer) {
    const RemoteBufferInfo& info = executable_.remote_buffers[buffer];
    Shape all = info.row.shape;
    all.insert(all.begin(), info.repeats);
    for (uint32_t replica = 0; info.initial && replica < executable_.replicas; ++replica) {
      write(buffer, replica, 0,
            info.initial->is_absent() ? HostTensor::absent({info.row.type, all})
                                      : HostTensor({info.row.type, all}, info.initial->data()));
    }
  }
}

RemoteBuffers::~RemoteBuffers() {
  if (bytes_ == 0) return;
  try {
    for (ChipId chip; chip.value < executable_.total_chips(); ++chip.value) dma_.discard(chip, start_, bytes_);
    dma_.flush();
    device_.remote_regions().erase(start_);
  } catch (const Error&) {
    // The region stays taken, so that no other engine finds these rows in it.
  }
}

uint64_t RemoteBuffers::address_of(size_t buffer, int64_t first_row, int64_t rows) const {
  const RemoteBufferInfo& info = executable_.remote_buffers[buffer];
  if (first_row < 0 || first_row > info.repeats - rows) {
    throw InputError("remote buffer '{}' has no row {}: it has {} rows", info.name,
                     first_row < 0 ? first_row : std::max(first_row, info.repeats), info.repeats);
  }
  return extents_[buffer].address + first_row * info.row.bytes();
}

void RemoteBuffers::write(size_t buffer, uint32_t replica, int64_t first_row, const HostTensor& rows) {
  const RemoteBufferInfo& info = executable_.remote_buffers[buffer];
  TensorType type = info.row;
  const bool several = rows.shape().size() == type.shape.size() + 1;
  if (several) type.shape.insert(type.shape.begin(), rows.shape()[0]);
  const HostTensor narrow = rows.narrowed_to(type, fmt::format("the data for remote buffer '{}'", info.name));
  const uint64_t address = address_of(buffer, first_row, several ? type.shape[0] : 1);
  if (mode_ == RunMode::timing_only && !info.decides_time) return;
  check_present(narrow, fmt::format("remote buffer '{}'", info.name), mode_);
  const std::span<const std::byte> bytes = narrow.bytes();
  const ChipId chip = executable_.chip_of(replica, info.chip);
  for (size_t done = 0; done < bytes.size(); done += piece_bytes) {
    dma_.write({DmaKind::to_remote, chip, {}, address + done},
               bytes.subspan(done, std::min(piece_bytes, bytes.size() - done)));
  }
  dma_.flush();
}

HostTensor RemoteBuffers::read(size_t buffer, uint32_t replica, int64_t row) {
  const RemoteBufferInfo& info = executable_.remote_buffers[buffer];
  const uint64_t address = address_of(buffer, row, 1);
  if (mode_ == RunMode::timing_only && !info.decides_time)
    throw InputError("a timing-only run gives remote buffer '{}' no values", info.name);
  std::vector<std::byte> bytes(info.row.bytes());
  const ChipId chip = executable_.chip_of(replica, info.chip);
  try {
    for (size_t done = 0; done < bytes.size(); done += piece_bytes) {
      dma_.read(
          {DmaKind::from_remote, chip, {}, address + done}, std::min(piece_bytes, bytes.size() - done),
          [&bytes, done](std::span<const std::byte> piece) { copy_bytes(piece, std::span(bytes).subspan(done)); });
    }
    dma_.flush();
  } catch (const ApplicationError&) {
    device_.check(device_.driver().stop());
    throw ApplicationError("row {} of remote buffer '{}' of replica {} is read before it was written", row, info.name,
                           replica);
  }
  return {info.row, Blob::owning(std::move(bytes))};
}

}  // namespace ipusim
