#pragma once

#include <array>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>

#include "sim/core/instruction.hpp"

namespace ipusim::sim {

/// An aligned block of tile memory, decoded. The last entry is `Op::end_of_page`.
struct CodePage {
  static constexpr uint32_t bytes = 1024;
  std::array<Instruction, bytes / 4 + 1> instructions;
};

/// Decodes each distinct page once for all tiles. Thread-safe.
class CodeCache {
 public:
  /// Bytes beyond a short `content` decode as illegal.
  std::shared_ptr<const CodePage> decoded(std::span<const std::byte> content);

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const CodePage>> pages_;
};

}  // namespace ipusim::sim
