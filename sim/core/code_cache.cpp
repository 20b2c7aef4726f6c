#include "sim/core/code_cache.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "sim/core/translator/translation.hpp"
#include "support/error.hpp"

namespace ipusim::sim {

Translate configured_translation() {
  const char* variable = std::getenv("IPUSIM_TRANSLATE");
  const std::string_view text = variable != nullptr ? variable : "";
  if (text.empty() || text == "hot") return Translate::when_hot;
  if (text == "never") return Translate::never;
  if (text == "always") return Translate::always;
  throw InputError("IPUSIM_TRANSLATE is '{}', and must be never, hot or always", text);
}

CodeCache::CodeCache(Translate policy) : policy_(Translation::is_possible() ? policy : Translate::never) {}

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

std::shared_ptr<const Translation> CodeCache::translated(std::span<const std::shared_ptr<const CodePage>> pages,
                                                         uint32_t memory_bytes, int64_t interpreted) {
  // In interpreted instructions. A gap between pages costs only its entries.
  constexpr int64_t cost_of_page = 40'000, cost_of_gap = 1000;
  constexpr size_t max_bytes = 256 << 20;
  const int64_t present = std::ranges::count_if(pages, [](const auto& page) { return page != nullptr; });
  if (present == 0) return nullptr;

  const std::lock_guard lock(mutex_);
  if (candidate_bytes_ > max_bytes) {
    candidates_.clear();
    candidate_bytes_ = 0;
  }
  const auto [place, is_new] = candidates_.try_emplace({memory_bytes, {pages.begin(), pages.end()}});
  if (is_new) candidate_bytes_ += pages.size_bytes() + present * sizeof(CodePage);
  Candidate& candidate = place->second;
  candidate.interpreted += interpreted;
  const bool is_hot = candidate.interpreted >= present * cost_of_page + std::ssize(pages) * cost_of_gap;
  if (!candidate.translation && (is_hot || policy_ == Translate::always)) {
    candidate = {0, Translation::of(pages, memory_bytes)};
    if (candidate.translation) candidate_bytes_ += candidate.translation->host_bytes();
  }
  return candidate.translation;
}

}  // namespace ipusim::sim
