#include "runtime/device/dma_queue.hpp"

#include <algorithm>
#include <cstring>

#include "support/bytes.hpp"
#include "support/error.hpp"

namespace ipusim {
namespace {

constexpr size_t list_entries = 1 << 14;
constexpr size_t list_bytes = list_entries * sizeof(DmaDescriptor);
/// Lists are kept well below the window, so that their data is still in the host's cache when the device reads it.
constexpr size_t preferred_bytes = 4 << 20;

}  // namespace

DmaQueue::DmaQueue(Device& device)
    : device_(device), memory_(device, list_bytes + window_bytes, DmaMemory::streaming) {}

std::span<std::byte> DmaQueue::write(const Target& target, size_t bytes) {
  if (bytes == 0) return {};
  if (bytes > window_bytes) throw InputError("a DMA transfer of {} bytes is larger than the window", bytes);
  if (count_ == list_entries || used_ + bytes > preferred_bytes) flush();
  append(target, bytes);
  return memory_.bytes().subspan(list_bytes + std::exchange(used_, used_ + bytes), bytes);
}

void DmaQueue::append(const Target& target, uint64_t bytes) {
  if (!device_.share().holds(target.chip)) return;
  const DmaDescriptor descriptor{memory_.address() + list_bytes + used_,
                                 target.address,
                                 bytes,
                                 target.kind,
                                 static_cast<uint16_t>(target.chip.value),
                                 static_cast<uint16_t>(target.tile.value),
                                 static_cast<uint16_t>(target.tile_count)};
  std::memcpy(&memory_.bytes()[count_++ * sizeof(descriptor)], &descriptor, sizeof(descriptor));
}

void DmaQueue::discard(ChipId chip, uint64_t address, uint64_t bytes) {
  if (count_ == list_entries) flush();
  append({DmaKind::discard_remote, chip, {}, address}, bytes);
}

void DmaQueue::write(const Target& target, std::span<const std::byte> bytes) {
  copy_bytes(bytes, write(target, bytes.size()));
}

void DmaQueue::read(const Target& target, size_t bytes, std::function<void(std::span<const std::byte>)> consume) {
  if (!device_.share().holds(target.chip))
    throw InputError("chip {} is rank {}'s", target.chip.value, device_.share().owner_of(target.chip));
  const std::span<const std::byte> place = write(target, bytes);
  reads_.push_back({place, std::move(consume)});
}

void DmaQueue::flush() {
  const uint32_t count = std::exchange(count_, 0);
  const auto bytes = static_cast<int64_t>(std::exchange(used_, 0));
  const std::vector<Read> reads = std::exchange(reads_, {});
  if (count > 0) {
    const Machine& machine = device_.machine();
    const Cycles expected = machine.cycles_in(machine.host.latency) + Cycles{count} +
                            machine.cycles_for(bytes, std::min(machine.host.rate_in, machine.host.rate_out));
    memory_.sync_for_device(memory_.bytes().first(count * sizeof(DmaDescriptor)));
    memory_.sync_for_device(memory_.bytes().subspan(list_bytes, bytes));
    device_.check(
        device_.driver().transfer(memory_.address(), count, Cycles{machine.chip.clock + 10 * expected.value}));
  }
  for (const Read& read : reads) {
    memory_.sync_for_host(read.bytes);
    read.consume(read.bytes);
  }
}

}  // namespace ipusim
