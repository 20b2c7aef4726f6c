#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string_view>

namespace ipusim::rtl {

/// A port of a design's top module. Copies refer to the same port.
struct Pin {
  std::string_view name;
  uint32_t width = 0;
  bool is_input = false;
  /// Little-endian, with the lowest bit first. Bits beyond the width must stay zero.
  std::span<std::byte> bytes;

  /// These two are for up to 64 bits. Setting drops the bits that the pin lacks.
  [[nodiscard]] uint64_t get() const {
    uint64_t value = 0;
    copy(&value, bytes.data());
    return value;
  }
  void set(uint64_t value) const {
    if (width < 64) value &= (uint64_t{1} << width) - 1;
    copy(bytes.data(), &value);
  }
  [[nodiscard]] bool high() const { return bytes[0] != std::byte{}; }

  /// The 32-bit lanes of a wide pin.
  [[nodiscard]] uint32_t lane(size_t index) const {
    uint32_t value = 0;
    std::memcpy(&value, &bytes[4 * index], 4);
    return value;
  }
  void set_lane(size_t index, uint32_t value) const { std::memcpy(&bytes[4 * index], &value, 4); }

 private:
  void copy(void* to, const void* from) const {
    switch (bytes.size()) {
      case 1: std::memcpy(to, from, 1); break;
      case 2: std::memcpy(to, from, 2); break;
      case 4: std::memcpy(to, from, 4); break;
      default: std::memcpy(to, from, 8);
    }
  }
};

}  // namespace ipusim::rtl
