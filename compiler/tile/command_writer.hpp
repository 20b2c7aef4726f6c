#pragma once

#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "spec/program_abi.hpp"

namespace ipusim::compiler {

/// One tile's image: the header, the programs' addresses, and their commands (see spec/program_abi.hpp).
class CommandWriter {
 public:
  explicit CommandWriter(const abi::ImageHeader& header) : words_(sizeof(header) / 4 + header.programs) {
    std::memcpy(words_.data(), &header, sizeof(header));
  }

  void reserve(int64_t bytes) { words_.reserve(bytes / 4); }

  void begin_program(size_t program, uint32_t image_address) {
    words_[sizeof(abi::ImageHeader) / 4 + program] = image_address + 4 * position();
  }

  /// Where the next command will be.
  uint32_t position() {
    if (skips_ > 0) words_.push_back(abi::command_word(abi::Command::skip, std::exchange(skips_, 0)));
    return static_cast<uint32_t>(words_.size());
  }

  /// Returns the command's position. Its length counts whatever is appended before `close`.
  uint32_t open(abi::Command kind, std::initializer_list<uint32_t> fields = {}) {
    const uint32_t start = position();
    words_.push_back(abi::command_word(kind));
    words_.insert(words_.end(), fields);
    return start;
  }
  void append(std::span<const uint32_t> words) { words_.insert(words_.end(), words.begin(), words.end()); }
  void close(uint32_t start) { words_[start] |= (static_cast<uint32_t>(words_.size()) - start) << 8; }

  /// The tile has nothing to do in the next exchange.
  void sit_out() { ++skips_; }

  uint32_t& operator[](size_t position) { return words_[position]; }
  [[nodiscard]] int64_t bytes() const { return 4 * std::ssize(words_); }
  std::vector<uint32_t> take() { return std::move(words_); }

 private:
  std::vector<uint32_t> words_;
  uint32_t skips_ = 0;
};

}  // namespace ipusim::compiler
