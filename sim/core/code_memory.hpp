#pragma once

#include <boost/container/small_vector.hpp>

#include <algorithm>
#include <cstring>
#include <set>
#include <utility>

#include "sim/blocks/tile_memory.hpp"
#include "sim/core/code_cache.hpp"

namespace ipusim::sim {

/// A tile's SRAM, with the decoded and translated forms of the pages that the tile has executed.
class CodeMemory final : public TileMemory {
 public:
  /// How often a tile without a translation asks for one.
  static constexpr int64_t instructions_between_offers = 1024;

  CodeMemory(std::span<std::byte> bytes, CodeCache& cache) : TileMemory(bytes), cache_(cache) {}

  /// The page that holds a byte offset.
  const CodePage& code_page(uint32_t offset) {
    const uint32_t index = offset / CodePage::bytes;
    return index < pages_.size() && pages_[index] ? *pages_[index] : decode_page(index);
  }

  void forget_code(uint32_t offset, uint32_t length) override {
    const size_t end = std::min<size_t>(ceil_div(offset + length, CodePage::bytes), pages_.size());
    for (size_t index = offset / CodePage::bytes; index < end; ++index) {
      if (!std::exchange(pages_[index], nullptr)) continue;
      translation_.reset();
      code_has_changed_ = true;
    }
  }
  void forget_code() override {
    pages_.clear();
    code_end_ = 0;
    translation_.reset();
    code_has_changed_ = true;
  }
  /// Whether decoded code has been dropped since the last `take_code_change`.
  [[nodiscard]] bool has_code_change() const { return code_has_changed_; }
  bool take_code_change() { return std::exchange(code_has_changed_, false); }

  /// The instruction at a marked address is decoded as `ebreak`, and the memory stays as it is.
  void set_mark(uint32_t address, bool is_marked) {
    if (!contains(address, 4) || address % 4 != 0 || marks_.contains(address) == is_marked) return;
    is_marked ? (void)marks_.insert(address) : (void)marks_.erase(address);
    forget_code(address - isa::memory_base, 4);
  }
  [[nodiscard]] const std::set<uint32_t>& marks() const { return marks_; }

  [[nodiscard]] Translate translation_policy() const { return cache_.policy(); }
  /// The translation of exactly the pages that are decoded now, or null.
  [[nodiscard]] const Translation* translation() const { return translation_.get(); }
  /// Counts interpreted instructions. Once there have been enough, the pages get a translation.
  void note_interpreted(int64_t instructions) {
    interpreted_ += instructions;
    if (translation_ || (interpreted_ < instructions_between_offers && translation_policy() != Translate::always))
      return;
    translation_ = cache_.translated({pages_.data(), pages_.size()}, size(), std::exchange(interpreted_, 0));
  }

 private:
  [[gnu::noinline]] const CodePage& decode_page(uint32_t index) {
    translation_.reset();
    if (index >= pages_.size()) pages_.resize(index + 1);
    code_end_ = static_cast<uint32_t>(pages_.size()) * CodePage::bytes;
    const AddressRange page{isa::memory_base + index * CodePage::bytes,
                            isa::memory_base + std::min(size(), (index + 1) * CodePage::bytes)};
    std::array<std::byte, CodePage::bytes> content{};
    std::memcpy(content.data(), readable(page), page.bytes());
    constexpr uint32_t ebreak = 0x00100073;
    for (auto mark = marks_.lower_bound(page.begin); mark != marks_.lower_bound(page.end); ++mark)
      std::memcpy(&content[*mark - page.begin], &ebreak, sizeof(ebreak));
    pages_[index] = cache_.decoded(std::span(content).first(page.bytes()));
    return *pages_[index];
  }

  bool code_has_changed_ = false;
  /// The firmware's few pages lie inline, which spares each tile a cache miss at every step.
  boost::container::small_vector<std::shared_ptr<const CodePage>, 4> pages_;
  std::shared_ptr<const Translation> translation_;
  int64_t interpreted_ = 0;
  CodeCache& cache_;
  std::set<uint32_t> marks_;
};

}  // namespace ipusim::sim
