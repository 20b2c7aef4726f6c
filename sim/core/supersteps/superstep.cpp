#include "sim/core/supersteps/superstep.hpp"

#include <xxhash.h>

#include <bit>

#include "sim/base/hash.hpp"
#include "sim/base/prefetch.hpp"
#include "sim/units/matrix_unit.hpp"
#include "sim/units/vector_unit.hpp"

namespace ipusim::sim {
namespace {

/// Goes through the parts that follow a superstep.
class Parts {
 public:
  explicit Parts(const Superstep& superstep) : next_(reinterpret_cast<const uint32_t*>(&superstep + 1)) {}

  template <typename Part>
  std::span<const Part> take(size_t count) {
    static_assert(sizeof(Part) % 4 == 0 && alignof(Part) <= 4);
    return {reinterpret_cast<const Part*>(std::exchange(next_, next_ + count * sizeof(Part) / 4)), count};
  }
  template <typename Part>
  const Part& take() {
    return take<Part>(1).front();
  }

 private:
  const uint32_t* next_;
};

uint64_t word_of(AddressRange range) { return uint64_t{range.begin} << 32 | range.end; }

}  // namespace

uint64_t hash_registers(const Context& supervisor, uint32_t mask) {
  uint64_t hash = mix_into(0, uint64_t{mask} << 32 | supervisor.pc);
  for (; mask != 0; mask &= mask - 1) hash = mix_into(hash, supervisor.x[std::countr_zero(mask)]);
  return hash;
}

uint64_t Superstep::signature_in(const Context& supervisor, const TileMemory& memory) const {
  Parts parts(*this);
  uint64_t hash = hash_registers(supervisor, reads);
  for (const AddressRange range : parts.take<AddressRange>(guards)) {
    const uint64_t contents = memory.knows(range) ? XXH3_64bits(memory.readable(range), range.bytes()) : 0;
    hash = mix_into(mix_into(hash, word_of(range)), contents);
  }
  for (const AddressRange range : parts.take<AddressRange>(unknown_guards))
    hash = mix_into(mix_into(hash, word_of(range)), memory.knows_any(range) ? 1 : 2);
  return hash;
}

void Superstep::warm(const TileMemory& memory) const {
  Parts parts(*this);
  const auto load = [&](std::span<const AddressRange> ranges) {
    // The host's own prefetcher takes over in a longer range.
    constexpr uint32_t most_bytes = 1024;
    for (const AddressRange range : ranges) prefetch(memory.storage(range.begin), std::min(range.bytes(), most_bytes));
  };
  prefetch(this + 1, std::min(4 * words, 2048U));
  load(parts.take<AddressRange>(guards));
  parts.take<AddressRange>(unknown_guards);
  load(parts.take<AddressRange>(operands));
}

Superstep::Work Superstep::run(const Machine& machine, Context& supervisor, TileMemory& memory,
                               RandomGenerator& random) const {
  Parts parts(*this);
  parts.take<AddressRange>(size_t{guards} + unknown_guards + operands);
  for (uint32_t mask = writes; mask != 0; mask &= mask - 1)
    supervisor.x[std::countr_zero(mask)] = parts.take<uint32_t>();
  supervisor.pc = end.pc;
  for (size_t i = 0; i < calls; ++i) {
    if (parts.take<CallKind>() == CallKind::vector) {
      repeat_vector(memory, random, parts.take<VectorCall>());
    } else {
      repeat_matrix(machine, memory, parts.take<MatrixCall>());
    }
  }
  for (size_t i = 0; i < stores; ++i) {
    const auto range = parts.take<AddressRange>();
    const std::span<const uint32_t> values = parts.take<uint32_t>(ceil_div(range.bytes(), 4));
    std::byte* const place = memory.writable(range, TileMemory::Write::whole);
    if (range.bytes() == 4) {
      std::memcpy(place, values.data(), 4);
    } else {
      std::memcpy(place, values.data(), range.bytes());
    }
    memory.learn(range);
  }
  for (const AddressRange range : parts.take<AddressRange>(forgotten)) memory.forget(range);
  return {parts.take<Amount>(amounts), parts.take<Vertex>(vertices)};
}

}  // namespace ipusim::sim
