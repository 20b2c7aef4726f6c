#pragma once

// An .ipux file is a Preamble, a FlatBuffers header (executable.fbs), and the sections that the header lists.

#include <executable_generated.h>
#include <xxhash.h>

#include <array>
#include <span>

namespace ipusim::format {

/// The line ends and the ^Z show up a transfer in text mode.
constexpr std::array<char, 8> magic = {'I', 'P', 'U', 'X', '\r', '\n', '\x1a', '\n'};
/// A file has the lowest version that can hold it, so that earlier releases read it where they can. The newest has a
/// table of sync groups, or tensors without values.
constexpr uint32_t version = 4;
/// This one has tensors that are split between chips.
constexpr uint32_t version_with_parts = 3;
constexpr uint32_t plain_version = 2;

struct Preamble {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t header_bytes;
  uint64_t section_bytes;
  uint64_t header_checksum;
  /// Of the fields above, so that a changed length is not taken for a cut file.
  uint64_t own_checksum;
};

inline uint64_t checksum(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

inline uint64_t checksum(const Preamble& preamble) { return XXH3_64bits(&preamble, offsetof(Preamble, own_checksum)); }

}  // namespace ipusim::format
