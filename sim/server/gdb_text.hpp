#pragma once

// The numbers and bytes in GDB's packets.

#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>
#include <fmt/format.h>

#include <charconv>
#include <span>
#include <vector>

namespace ipusim::sim::gdb {

/// For a packet that is malformed or cannot be done.
struct Refusal : std::exception {};

inline uint32_t number_in(std::string_view text) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, 16);
  if (error != std::errc() || end != text.data() + text.size()) throw Refusal();
  return number;
}

inline std::vector<std::string> fields_of(std::string_view text, size_t least) {
  std::vector<std::string> fields;
  boost::split(fields, text, boost::is_any_of(",:;="));
  if (fields.size() < least) throw Refusal();
  return fields;
}

inline std::string to_hex(std::span<const std::byte> bytes) {
  return fmt::format("{:02x}", fmt::join(std::span(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()), ""));
}
inline std::string to_hex(std::string_view text) { return to_hex(std::as_bytes(std::span(text))); }

inline void from_hex(std::string_view text, std::span<std::byte> bytes) {
  if (text.size() != 2 * bytes.size()) throw Refusal();
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = static_cast<std::byte>(number_in(text.substr(2 * i, 2)));
}

}  // namespace ipusim::sim::gdb
