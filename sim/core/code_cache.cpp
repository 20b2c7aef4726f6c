#include "sim/core/code_cache.hpp"

#include <cstring>

namespace ipusim::sim {

std::shared_ptr<const CodePage> CodeCache::decoded(std::span<const std::byte> content) {
  // Code that keeps rewriting itself must not grow the cache for ever. Tiles keep the pages that they hold.
  constexpr size_t max_pages = 1 << 14;
  std::string key(reinterpret_cast<const char*>(content.data()), content.size());
  const std::lock_guard lock(mutex_);
  if (pages_.size() >= max_pages) pages_.clear();
  std::shared_ptr<const CodePage>& slot = pages_[std::move(key)];
  if (!slot) {
    std::array<uint32_t, CodePage::bytes / 4> words{};
    std::memcpy(words.data(), content.data(), content.size());
    auto page = std::make_shared<CodePage>();
    for (size_t i = 0; i < words.size(); ++i) page->instructions[i] = decode(words[i]);
    page->instructions.back().op = Op::end_of_page;
    slot = std::move(page);
  }
  return slot;
}

}  // namespace ipusim::sim
