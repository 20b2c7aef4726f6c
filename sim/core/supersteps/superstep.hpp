#pragma once

#include <array>
#include <span>

#include "sim/blocks/core.hpp"
#include "sim/core/architecture/context.hpp"
#include "sim/units/random_generator.hpp"

namespace ipusim::sim {

/// All that a tile does from one sync to the next, compiled: the calls of its units, and the final effects of its
/// scalar instructions. Running it gives the very state and time that executing those instructions does, provided that
/// the registers and bytes that they read are as they were. Its signature is a hash of those.
///
/// It lies in an arena, and its variable parts follow it there in the order of their counts.
struct Superstep {
  /// The state that a superstep ends in, apart from the supervisor's registers and the memory.
  struct End {
    /// From the release.
    Cycles cycles;
    uint32_t retired;
    /// What it takes of a turn's budget.
    uint32_t cost;
    uint32_t pc;
    Stop stop;
    /// A bit for each word of the sync group register that was written.
    uint8_t group_writes;
    std::array<uint32_t, 2> group;
    SyncOperands sync;
  };

  /// A run of a vertex, in cycles from the release.
  struct Vertex {
    uint32_t begin;
    uint32_t end;
    uint32_t argument;
    /// It has the superstep's Amounts up to this one, from where those of the vertex before end.
    uint32_t amounts_end;
  };

  /// Some work of one kind. It is two words, since the parts are aligned to four bytes only.
  struct Amount {
    uint32_t low;
    uint32_t high : 24;
    uint32_t code : 8;

    [[nodiscard]] Count count() const { return static_cast<Count>(code); }
    [[nodiscard]] int64_t value() const { return int64_t{high} << 32 | low; }
  };

  /// What it did, for the counters and the trace. Amounts after the last vertex's are the supervisor's.
  struct Work {
    std::span<const Amount> amounts;
    std::span<const Vertex> vertices;
  };

  enum class CallKind : uint32_t { vector, matrix };

  uint64_t signature;
  /// The superstep that followed this one last time.
  Superstep* followed_by = nullptr;
  /// What the tile did in place of this one, the next time that it came the same way. In a layer that several calls
  /// share, that is the variant with the next call's weights.
  Superstep* alternative = nullptr;
  /// The guess at what follows, which is the alternative of `followed_by`.
  Superstep* next = nullptr;
  /// The supervisor's registers, as bits, that it reads before writing them, and those that it writes.
  uint32_t reads;
  uint32_t writes;

  /// Of AddressRanges: what scalar instructions and the exchange port read; what they read as unknown; and what is
  /// worth loading into the host's cache beforehand. A word for each written register comes after those.
  uint16_t guards, unknown_guards, operands;
  /// Each call is its CallKind, and then a VectorCall or a MatrixCall. A store is an AddressRange, and its bytes in
  /// whole words. Then come the AddressRanges that end up unknown, the Amounts, and the Vertex records.
  uint16_t calls, stores, forgotten, amounts, vertices;
  /// Of all those parts.
  uint32_t words;
  End end;
  ListSummary list;

  /// The signature that a superstep with the same reads would have now.
  [[nodiscard]] uint64_t signature_in(const Context& supervisor, const TileMemory& memory) const;
  /// Changes the memory and the supervisor's registers.
  Work run(const Machine& machine, Context& supervisor, TileMemory& memory, RandomGenerator& random) const;
  /// Starts loading what `signature_in` and `run` will need of the tile's memory.
  void warm(const TileMemory& memory) const;
};

/// A hash of the supervisor's pc, and of its registers that are in `mask`.
uint64_t hash_registers(const Context& supervisor, uint32_t mask);

}  // namespace ipusim::sim
