#pragma once

// What the three replaceable blocks are asked, and what they answer.

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "sim/blocks/sync.hpp"
#include "spec/isa/exchange.hpp"
#include "spec/isa/matrix.hpp"

namespace ipusim::rtl {

/// Any block's answer. Each request says what the two members mean.
struct Response {
  int64_t time = 0;
  std::vector<uint32_t> data;
};

/// One sync of a chip. The time is the release's cycle. The data is the sets that the sync waited for, as bits, and
/// then the tiles that go on, ascending.
struct SyncRequest {
  static constexpr const char* block = "sync";

  /// Nonzero at a program's first sync: so many tiles are active, and all earlier syncs are forgotten.
  uint32_t starts_tiles = 0;
  /// In tile order: all the tiles that the last sync let go.
  std::vector<sim::SyncArrival> arrivals;
};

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

/// One slice of a matrix instruction: C (+)= A * B. The time is its issue slots, and the data is the new C.
/// Matrices are dense and row-major, with the bits of one fp32 or fp16 element in each word.
struct AmpRequest {
  static constexpr const char* block = "amp";

  isa::MatrixPrecision precision = isa::MatrixPrecision::f32;
  bool accumulate = false;
  uint32_t rows = 0, columns = 0, depth = 0;
  /// Of the whole operation, all of whose weights are loaded first.
  uint32_t weight_columns = 0;
  std::vector<uint32_t> a, b, c;
};

/// What carries out requests: a block's model, or what drives its RTL's pins.
template <typename Request>
class Transactor {
 public:
  virtual ~Transactor() = default;
  virtual Response transact(const Request& request) = 0;
};

/// What the simulator calls in place of a model. One thread at a time may use it.
template <typename Request>
class Block {
 public:
  virtual ~Block() = default;
  /// `cycle` is for reports. Throws sim::Trap.
  virtual Response transact(const Request& request, Cycles cycle) = 0;
};

}  // namespace ipusim::rtl
