#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "sim/blocks/block.hpp"
#include "spec/isa/exchange.hpp"

namespace ipusim::blocks {

/// One descriptor of an exchange list. The time is the cycles for which it holds its port. The data has a word for each
/// byte, in order: the byte that was sent, or the `written_byte` that was received.
struct ExchangeRequest {
  static constexpr const char* block = "exchange";

  /// Its words, as they are in memory. It is well formed, and stays within the tile's memory.
  std::vector<uint32_t> descriptor;
  /// What the fabric brings, or what it expects to be sent.
  std::vector<std::byte> message;
  /// Reads the tile's memory. False if there are no such bytes.
  std::function<bool(uint32_t address, std::span<std::byte>)> read;

  [[nodiscard]] isa::Descriptor decoded() const {
    isa::Descriptor result{};
    isa::decode(descriptor.data(), result);
    return result;
  }
  static uint32_t written_byte(uint32_t address, std::byte value) {
    return address << 8 | std::to_integer<uint32_t>(value);
  }
};

}  // namespace ipusim::blocks
