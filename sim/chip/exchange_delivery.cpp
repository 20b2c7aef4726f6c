// The receiving side of an exchange port.

#include "sim/base/prefetch.hpp"
#include "sim/blocks/pattern.hpp"
#include "sim/chip/exchange_port.hpp"

namespace ipusim::sim {

void ExchangePort::warm(std::span<const uint32_t> regions, const Messages& messages) const {
  if (!messages.any_known) return;
  // More loads than this would only queue up.
  int64_t budget = 2048;
  for_each_region(regions, [&](const Region& region, std::span<const uint32_t> receipts) {
    if (receipts.empty() || budget <= 0) return;
    prefetch(memory_->storage(region.range.begin), std::min(region.range.bytes(), 512U));
    Receipt receipt;
    for (const uint32_t* next = receipts.data(); next != receipts.data() + receipts.size() && budget > 0;
         budget -= 128) {
      next = receipt.read_from(next);
      if (receipt.peer == Receipt::from_outside) continue;
      if (const std::byte* block = messages.sent[receipt.peer].bytes)
        prefetch(block + receipt.offset, std::min<int64_t>(receipt.pattern.bytes(), 128));
    }
  });
}

[[gnu::flatten]] void ExchangePort::deliver(std::span<const uint32_t> regions, Messages& messages) {
  if (rtl != nullptr) [[unlikely]]
    return deliver_from_rtl();
  for_each_region(regions, [&](const Region& region, std::span<const uint32_t> receipts) {
    if (memory_->is_timing_only() || !is_direct_) {
      // Only a list that leaves the chip is read again at each exchange.
      const bool brings_nothing = !messages.any_known && list_.empty();
      if (brings_nothing && (region.block != Region::sparse || !memory_->knows_any(region.range)))
        return memory_->forget(region.range);
      return deliver_slowly(region, receipts.empty() ? messages.receipts_of(region.block) : receipts, messages);
    }
    if (receipts.empty()) return memory_->share(region.range, messages.block_of(region));
    std::byte* const place = memory_->receivable(region.range, TileMemory::Write{region.block == Region::dense});
    for_each_receipt(receipts, [&](const Receipt& receipt) {
      const bool on_chip = receipt.peer != Receipt::from_outside;
      copy_pattern<true>(receipt.pattern, place,
                         on_chip ? messages.sent[receipt.peer].bytes + receipt.offset : inbound[receipt.offset]);
    });
  });
}

/// This is for messages that may be unknown, and for a tile without DMI.
[[gnu::noinline]] void ExchangePort::deliver_slowly(const Region& region, std::span<const uint32_t> receipts,
                                                    const Messages& messages) {
  const auto source_of = [&](const Receipt& receipt) {
    return receipt.peer != Receipt::from_outside ? messages.find(receipt) : inbound[receipt.offset];
  };
  bool any_known = false;
  for_each_receipt(receipts, [&](const Receipt& receipt) { any_known = any_known || source_of(receipt) != nullptr; });
  if (!any_known && region.block != Region::sparse) return memory_->forget(region.range);

  for_each_receipt(receipts, [&](const Receipt& receipt) {
    isa::Pattern pattern = receipt.pattern;
    pattern.address += region.range.begin - isa::memory_base;
    const AddressRange range = extent_of(pattern).range();
    std::byte* const message = source_of(receipt);
    if (message == nullptr) {
      if (memory_->knows_any(range))
        for_each_run(pattern, [&](int64_t first) { memory_->forget(Extent{first, first + pattern.run}.range()); });
      return;
    }
    if (!is_direct_) return transact_runs<true>(pattern, message);
    memory_->receivable(range, TileMemory::Write::partial);
    copy_pattern<true>(pattern, memory_->storage(), message);
    if (memory_->knows(range)) return;
    for_each_run(pattern, [&](int64_t first) { memory_->learn(Extent{first, first + pattern.run}.range()); });
  });
}

std::vector<Cycles> ExchangePort::time_in_rtl(std::span<const uint32_t> regions, const Messages& messages) {
  // The plan of a chip with RTL has the receipts in the order of the list.
  const uint32_t* next = regions.empty() ? nullptr : regions.data() + sizeof(Region) / 4;
  std::vector<Cycles> durations;
  for_each_descriptor(list_, [&](const isa::Descriptor& descriptor) {
    const size_t number = durations.size();
    Receipt receipt{};
    if (isa::writes_tile(descriptor.kind)) next = receipt.read_from(next);
    if (descriptor.kind == isa::DescriptorKind::receive)
      rtl->receive(number, descriptor, {messages.find(receipt), static_cast<size_t>(descriptor.pattern.bytes())});
    durations.push_back(isa::stays_on_chip(descriptor.kind) ? rtl->duration(number) : Cycles{});
  });
  return durations;
}

[[gnu::noinline]] void ExchangePort::deliver_from_rtl() {
  size_t number = 0;
  for_each_descriptor(list_, [&](const isa::Descriptor& descriptor) {
    for (const uint32_t write : isa::writes_tile(descriptor.kind) ? rtl->writes(number) : std::span<const uint32_t>()) {
      auto byte = static_cast<std::byte>(write);
      if (is_direct_) {
        *memory_->receivable({write >> 8, (write >> 8) + 1}, TileMemory::Write::whole) = byte;
      } else {
        transact_runs<true>({write >> 8, 1}, &byte);
      }
    }
    ++number;
  });
}

}  // namespace ipusim::sim
