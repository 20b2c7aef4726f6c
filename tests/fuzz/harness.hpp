#pragma once

// What the libFuzzer targets share. Each target defines `target`; tools/fuzz builds and runs them.

#include <cstring>
#include <filesystem>
#include <random>
#include <span>
#include <string>
#include <vector>

namespace ipusim::fuzz {

using Random = std::minstd_rand;

struct Target {
  /// May throw ipusim::Error. Any other exception is a finding.
  void (*run)(const std::string& input);
  /// Valid inputs beyond the files that tools/fuzz copies.
  std::vector<std::string> (*seeds)() = nullptr;
  /// Takes turns with libFuzzer's own mutations, which know nothing of the format.
  void (*mutate)(std::string& input, Random& random) = nullptr;
  /// The format lets a file name any other. Those outside the scratch folder then seem not to exist. In other formats,
  /// trying to open one is a finding.
  bool names_files = false;
};

extern const Target target;

/// Writes a file in a folder that goes away with this process.
std::filesystem::path scratch_file(const std::string& name, std::string_view content);
std::string content_of(const std::filesystem::path& path);

/// Reports a finding, and ends the process, unless it holds.
void require(bool holds, std::string_view what);

/// Shows what became of an input, if IPUSIM_SHOW_ERRORS is set.
void note(const std::string& text);

/// Until told otherwise, ASan reports any access to these bytes.
void forbid(std::span<const std::byte> bytes);
void allow(std::span<const std::byte> bytes);

/// A small number, or one at or beside a power of two, of either sign.
int64_t edge_value(Random& random);
/// Sets or nudges a few aligned little-endian numbers, and moves nothing.
void mutate_numbers(std::string& input, Random& random);
/// One of libFuzzer's own mutations.
void mutate_bytes(std::string& bytes, size_t max_bytes);

template <typename Value>
std::string raw(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

/// What the bytes lack reads as zeros.
template <typename Value>
Value value_at(std::string_view bytes, size_t offset = 0) {
  Value value{};
  if (offset < bytes.size()) bytes.copy(reinterpret_cast<char*>(&value), sizeof(value), offset);
  return value;
}

}  // namespace ipusim::fuzz
