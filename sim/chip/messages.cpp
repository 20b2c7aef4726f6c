#include "sim/chip/messages.hpp"

#include "sim/blocks/pattern.hpp"
#include "sim/blocks/tile_memory.hpp"

namespace ipusim::sim {

void Messages::follow(std::shared_ptr<const ExchangePlan> plan) {
  plan_ = std::move(plan);
  blocks_ = plan_->blocks() != 0 && any_known ? std::make_unique<Block[]>(plan_->blocks()) : nullptr;
}

[[gnu::flatten]] const SharedBlock& Messages::block_of(const Region& region) {
  Block& block = blocks_[region.block];
  if (block.is_ready.load(std::memory_order_acquire)) return block.bytes;
  const std::lock_guard lock(block.mutex);
  if (block.bytes) return block.bytes;

  constexpr size_t line = 64;
  const size_t skew = region.range.begin % 4;
  const auto memory =
      std::make_shared_for_overwrite<std::byte[]>(line + skew + region.range.bytes() + TileMemory::slack_bytes);
  std::byte* const first = memory.get() + (-reinterpret_cast<uintptr_t>(memory.get()) % line) + skew;
  for_each_receipt(receipts_of(region.block), [&](const Receipt& receipt) {
    copy_pattern<true>(receipt.pattern, first, sent[receipt.peer].bytes + receipt.offset);
  });
  std::memset(first + region.range.bytes(), 0, TileMemory::slack_bytes);
  block.bytes = SharedBlock(memory, first);
  block.is_ready.store(true, std::memory_order_release);
  return block.bytes;
}

}  // namespace ipusim::sim
