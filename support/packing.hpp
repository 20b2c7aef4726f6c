#pragma once
// Plain values in a string, for another process of the same build.

#include <cstring>
#include <span>
#include <string>
#include <type_traits>

#include "support/error.hpp"

namespace ipusim {

template <typename Value>
requires std::is_trivially_copyable_v<Value>
void pack(std::string& to, const Value& value) { to.append(reinterpret_cast<const char*>(&value), sizeof(value)); }

inline void pack_bytes(std::string& to, std::span<const std::byte> bytes) {
  to.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

/// These take from the front of `from`. They throw UnrecoverableError if it is too short.
inline std::span<const std::byte> unpack_bytes(std::string_view& from, size_t count) {
  if (count > from.size()) throw UnrecoverableError("another rank's message is cut short; do all run the same job?");
  const auto bytes = std::as_bytes(std::span(from).first(count));
  from.remove_prefix(count);
  return bytes;
}

template <typename Value>
requires std::is_trivially_copyable_v<Value> Value unpack(std::string_view& from) {
  Value value;
  std::memcpy(&value, unpack_bytes(from, sizeof(value)).data(), sizeof(value));
  return value;
}

}  // namespace ipusim
