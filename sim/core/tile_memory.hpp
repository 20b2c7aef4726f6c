#pragma once

#include <boost/container/small_vector.hpp>

#include <algorithm>
#include <utility>
#include <vector>

#include "sim/base/trap.hpp"
#include "sim/core/code_cache.hpp"
#include "spec/isa/extension.hpp"

namespace ipusim::sim {

struct MemoryAccess {
  uint32_t address;
  uint32_t bytes;
  bool write;
};

/// One tile's SRAM, and the decoded and translated forms of the pages that it has executed.
///
/// The tile's own stores reach its instruction fetch at once. As RISC-V allows, writes from outside (exchange, DMA)
/// are only sure to after `fence.i` or a start.
class TileMemory {
 public:
  /// SIMD kernels read whole vectors, so this many bytes after the memory must be readable.
  static constexpr size_t slack_bytes = 64;
  /// How often a tile without a translation asks for one.
  static constexpr int64_t instructions_between_offers = 1024;

  TileMemory(std::span<std::byte> bytes, CodeCache& cache) : bytes_(bytes), cache_(cache) {}

  [[nodiscard]] std::span<std::byte> bytes() const { return bytes_; }

  [[nodiscard]] bool contains(int64_t address, int64_t length) const {
    return address >= isa::memory_base && address - isa::memory_base + length <= std::ssize(bytes_);
  }

  /// Throws Trap unless all the bytes exist.
  [[nodiscard]] const std::byte* readable(int64_t address, int64_t length) const {
    if (!contains(address, length)) throw Trap(FaultCause::bad_load, first_outside(address));
    note(address, length, false);
    return bytes_.data() + (address - isa::memory_base);
  }

  /// As `readable`, for bytes that the tile is about to write.
  std::byte* writable(int64_t address, int64_t length) {
    if (!contains(address, length)) throw Trap(FaultCause::bad_store, first_outside(address));
    note(address, length, true);
    const auto offset = static_cast<uint32_t>(address - isa::memory_base);
    if (offset < code_end()) forget_code(offset, static_cast<uint32_t>(length));
    return bytes_.data() + offset;
  }

  /// The page that holds a byte offset.
  const CodePage& code_page(uint32_t offset) {
    const uint32_t index = offset / CodePage::bytes;
    return index < pages_.size() && pages_[index] ? *pages_[index] : decode_page(index);
  }

  /// No offset from here on has been decoded.
  [[nodiscard]] uint32_t code_end() const { return static_cast<uint32_t>(pages_.size()) * CodePage::bytes; }

  void forget_code(uint32_t offset, uint32_t length) {
    const size_t end = std::min<size_t>(ceil_div(offset + length, CodePage::bytes), pages_.size());
    for (size_t index = offset / CodePage::bytes; index < end; ++index) {
      if (std::exchange(pages_[index], nullptr)) translation_.reset();
    }
  }
  void forget_code() {
    pages_.clear();
    translation_.reset();
  }

  [[nodiscard]] Translate translation_policy() const { return cache_.policy(); }
  /// Of exactly the pages that are decoded now, or null.
  [[nodiscard]] const Translation* translation() const { return translation_.get(); }
  /// Enough of these bring a translation.
  void note_interpreted(int64_t instructions) {
    interpreted_ += instructions;
    if (translation_ || (interpreted_ < instructions_between_offers && translation_policy() != Translate::always))
      return;
    translation_ = cache_.translated({pages_.data(), pages_.size()}, static_cast<uint32_t>(bytes_.size()),
                                     std::exchange(interpreted_, 0));
  }

  /// Until it is given null, `readable` and `writable` add to `accesses`.
  void record_into(std::vector<MemoryAccess>* accesses) { accesses_ = accesses; }

 private:
  void note(int64_t address, int64_t length, bool write) const {
    if (accesses_ != nullptr) [[unlikely]] {
      accesses_->push_back({static_cast<uint32_t>(address), static_cast<uint32_t>(length), write});
    }
  }

  [[nodiscard]] uint32_t first_outside(int64_t address) const {
    return static_cast<uint32_t>(contains(address, 1) ? isa::memory_base + std::ssize(bytes_) : address);
  }

  [[gnu::noinline]] const CodePage& decode_page(uint32_t index) {
    translation_.reset();
    if (index >= pages_.size()) pages_.resize(index + 1);
    const auto rest = bytes_.subspan(size_t{index} * CodePage::bytes);
    pages_[index] = cache_.decoded(rest.first(std::min<size_t>(rest.size(), CodePage::bytes)));
    return *pages_[index];
  }

  std::span<std::byte> bytes_;
  /// The firmware's few pages lie inline, which spares each tile a cache miss at every step.
  boost::container::small_vector<std::shared_ptr<const CodePage>, 4> pages_;
  std::shared_ptr<const Translation> translation_;
  int64_t interpreted_ = 0;
  CodeCache& cache_;
  std::vector<MemoryAccess>* accesses_ = nullptr;
};

}  // namespace ipusim::sim
