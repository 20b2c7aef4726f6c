#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "sim/core/architecture/code_page.hpp"

namespace ipusim::sim {

class Translation;

/// When code is translated for the host. Results, faults and cycles are the same with each.
enum class Translate : uint8_t { never, when_hot, always };

/// What IPUSIM_TRANSLATE says: `never`, `always`, or by default `hot`. Throws InputError.
Translate configured_translation();

/// Decodes each distinct page, and translates each distinct set of pages, once for all tiles. Thread-safe.
class CodeCache {
 public:
  /// A host that has no translator never translates.
  explicit CodeCache(Translate policy = configured_translation());

  [[nodiscard]] Translate policy() const { return policy_; }

  /// Bytes beyond a short `content` decode as illegal.
  std::shared_ptr<const CodePage> decoded(std::span<const std::byte> content);

  /// Notes that a tile has interpreted so many more instructions of its pages, which are as Translation::of takes them.
  /// Null until, over all tiles, that has cost about what translating does.
  std::shared_ptr<const Translation> translated(std::span<const std::shared_ptr<const CodePage>> pages,
                                                uint32_t memory_bytes, int64_t interpreted);

 private:
  struct Candidate {
    int64_t interpreted = 0;
    std::shared_ptr<const Translation> translation;
  };

  Translate policy_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const CodePage>> pages_;
  /// By the memory's size and its pages.
  std::map<std::pair<uint32_t, std::vector<std::shared_ptr<const CodePage>>>, Candidate> candidates_;
  size_t candidate_bytes_ = 0;
};

}  // namespace ipusim::sim
