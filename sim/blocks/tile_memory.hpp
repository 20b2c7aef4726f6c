#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sim/base/address_set.hpp"
#include "sim/base/trap.hpp"
#include "sim/blocks/shared_ranges.hpp"
#include "spec/isa/extension.hpp"
#include "support/archive.hpp"

namespace ipusim::sim {

struct MemoryAccess {
  uint32_t address;
  uint32_t bytes;
  bool write;
};

/// One tile's SRAM, as its core, its units, its exchange port and a debugger reach it. It does not own its storage.
///
/// Some of its contents may be in blocks that it shares with other tiles, so the storage is reached only through these
/// calls. In a timing-only run it also keeps track of which bytes are known. The others hold anything.
///
/// A core that keeps decoded code derives from it. The tile's own stores then reach its instruction fetch at once. As
/// RISC-V allows, writes from outside (exchange, DMA) are only sure to after `fence.i` or a start.
class TileMemory {
 public:
  /// SIMD kernels read whole vectors, so this many bytes after the memory must be readable.
  static constexpr size_t slack_bytes = 64;

  /// Whether a write leaves some bytes of its range as they were, or reads them first.
  enum class Write : bool { partial, whole };

  explicit TileMemory(std::span<std::byte> storage) : storage_(storage) {}
  virtual ~TileMemory() = default;

  [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(storage_.size()); }
  /// All the contents. They are valid until the tile next receives anything.
  [[nodiscard]] std::span<std::byte> bytes() const {
    if (shared_.any()) shared_.unshare_all(storage_.data());
    return storage_;
  }
  /// Where the tile's own copy of a byte is. That copy is stale while the byte is shared.
  [[nodiscard]] std::byte* storage(uint32_t address = isa::memory_base) const {
    return storage_.data() + (address - isa::memory_base);
  }

  [[nodiscard]] bool contains(int64_t address, int64_t length) const {
    return address >= isa::memory_base && address - isa::memory_base + length <= std::ssize(storage_);
  }
  /// Throws Trap unless all the bytes exist. An observer is told of the access.
  AddressRange check(Extent extent, bool write) const {
    if (!contains(extent.begin, extent.bytes()))
      throw Trap(write ? FaultCause::bad_store : FaultCause::bad_load, first_outside(extent.begin));
    const AddressRange range = extent.range();
    if (accesses_ != nullptr) [[unlikely]]
      accesses_->push_back({range.begin, range.bytes(), write});
    return range;
  }

  /// The result is valid until the tile next receives anything. An instruction asks for what it writes first.
  [[nodiscard]] const std::byte* readable(AddressRange range) const {
    if (shared_.overlap(range)) {
      if (const std::byte* block = shared_.find(range)) return block;
      shared_.unshare(range, true, storage_.data());
    }
    return storage(range.begin);
  }
  /// For bytes that come from outside the tile.
  std::byte* receivable(AddressRange range, Write write) {
    if (writes_ != nullptr) [[unlikely]]
      writes_->push_back(range);
    if (shared_.overlap(range)) shared_.unshare(range, write == Write::partial, storage_.data());
    return storage(range.begin);
  }
  /// For bytes that the tile itself is about to write.
  std::byte* writable(AddressRange range, Write write = Write::partial) {
    if (const uint32_t offset = range.begin - isa::memory_base; offset < code_end()) forget_code(offset, range.bytes());
    return receivable(range, write);
  }

  /// These two `check` first.
  [[nodiscard]] const std::byte* readable(int64_t address, int64_t length) const {
    return readable(check({address, address + length}, false));
  }
  std::byte* writable(int64_t address, int64_t length) { return writable(check({address, address + length}, true)); }

  /// The tile receives a block, without a copy.
  void share(AddressRange range, SharedBlock block) {
    if (writes_ != nullptr) [[unlikely]]
      writes_->push_back(range);
    shared_.add(range, std::move(block), storage_.data());
  }
  [[nodiscard]] bool shares_any(AddressRange range) const { return shared_.overlap(range); }
  /// The storage has just been zeroed, and that is now the whole contents. It ends a timing-only run.
  void note_zeroed() {
    shared_ = {};
    set_timing_only(false);
  }

  /// In a timing-only run, a byte is unknown until `learn` names it. Otherwise all are always known.
  void set_timing_only(bool timing_only) {
    timing_only_ = timing_only;
    known_.clear();
    forget_code();
  }
  [[nodiscard]] bool is_timing_only() const { return timing_only_; }
  [[nodiscard]] bool knows(AddressRange range) const { return !timing_only_ || known_.contains(range); }
  [[nodiscard]] bool knows_any(AddressRange range) const { return !timing_only_ || known_.overlaps(range); }
  void learn(AddressRange range) {
    if (timing_only_) known_.add(range);
  }
  void forget(AddressRange range) { known_.remove(range); }

  /// No offset from here on has been decoded.
  [[nodiscard]] uint32_t code_end() const { return code_end_; }
  /// Drops whatever has been decoded from these bytes, which are about to change.
  virtual void forget_code(uint32_t /*offset*/, uint32_t /*length*/) {}
  /// Drops all that has been decoded.
  virtual void forget_code() {}

  /// Until it is given null, `check` adds to `accesses`.
  void record_into(std::vector<MemoryAccess>* accesses) { accesses_ = accesses; }
  /// Until it is given null, every range that is written through this class is added to `writes`.
  void note_writes_into(std::vector<AddressRange>* writes) { writes_ = writes; }

  /// It has the pages that are not all zeros. Reading needs a memory that is all zeros.
  void archive(Archive& archive);

 private:
  [[nodiscard]] uint32_t first_outside(int64_t address) const {
    return static_cast<uint32_t>(contains(address, 1) ? isa::memory_base + std::ssize(storage_) : address);
  }

  std::span<std::byte> storage_;
  std::vector<MemoryAccess>* accesses_ = nullptr;
  std::vector<AddressRange>* writes_ = nullptr;
  bool timing_only_ = false;

 protected:
  uint32_t code_end_ = 0;

 private:
  /// Unsharing changes where the contents are, and not what they are.
  mutable SharedRanges shared_;
  AddressSet known_;
};

}  // namespace ipusim::sim
