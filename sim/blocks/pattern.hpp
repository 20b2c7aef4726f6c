#pragma once

// Walking an exchange descriptor's pattern over tile memory.

#include <cstddef>
#include <cstring>
#include <span>

#include "sim/base/extent.hpp"
#include "spec/isa/exchange.hpp"
#include "spec/isa/extension.hpp"

namespace ipusim::sim {

inline Extent extent_of(const isa::Pattern& pattern) {
  Extent extent{pattern.address, int64_t{pattern.address} + pattern.run};
  for (uint32_t i = 0; i < pattern.depth; ++i) extent.repeat(pattern.loops[i].count, pattern.loops[i].stride);
  return extent;
}

/// Whether it is of a known kind, and moves some bytes but no more than a tile holds.
inline bool is_well_formed(const isa::Descriptor& descriptor, int64_t memory_bytes) {
  const isa::Pattern& pattern = descriptor.pattern;
  int64_t bytes = pattern.run;
  for (uint32_t i = 0; i < pattern.depth && bytes <= memory_bytes; ++i) bytes *= pattern.loops[i].count;
  return static_cast<uint32_t>(descriptor.kind) < isa::descriptor_kind_count && bytes != 0 && bytes <= memory_bytes;
}

/// Calls `visit(address)` for each run, in order.
template <typename Visit>
void for_each_run(const isa::Pattern& pattern, Visit visit) {
  if (pattern.depth == 0) return visit(pattern.address);
  const auto loop = [&](uint32_t i) { return i < pattern.depth ? pattern.loops[i] : isa::Pattern::Loop{1, 0}; };
  const auto inner = loop(0);
  const auto middle = loop(1);
  const auto outer = loop(2);
  for (int64_t i = 0; i < outer.count; ++i) {
    for (int64_t j = 0; j < middle.count; ++j) {
      int64_t address = pattern.address + i * outer.stride + j * middle.stride;
      for (uint32_t k = 0; k < inner.count; ++k, address += inner.stride) visit(address);
    }
  }
}

/// Copies between a pattern in `memory` and packed bytes. Short runs are the rule, so they avoid a library call.
template <bool into_memory>
void copy_pattern(const isa::Pattern& pattern, std::byte* memory, std::byte* packed) {
  const size_t run = pattern.run;

  const auto copy_runs = [&](auto copy) {
    for_each_run(pattern, [&](int64_t address) {
      std::byte* place = memory + (address - isa::memory_base);
      copy(into_memory ? place : packed, into_memory ? packed : place);
      packed += run;
    });
  };
  constexpr size_t piece = 16;
  if (run == 4) {
    copy_runs([](std::byte* to, const std::byte* from) { std::memcpy(to, from, 4); });
  } else if (run >= piece / 2 && run < piece) {
    copy_runs([run](std::byte* to, const std::byte* from) {
      std::memcpy(to, from, piece / 2);
      std::memcpy(to + run - piece / 2, from + run - piece / 2, piece / 2);
    });
  } else if (run >= 4 * piece && run <= 64 * piece) {
    copy_runs([run](std::byte* to, const std::byte* from) {
      for (size_t done = 0; done + 4 * piece < run; done += 4 * piece) std::memcpy(to + done, from + done, 4 * piece);
      std::memcpy(to + run - 4 * piece, from + run - 4 * piece, 4 * piece);
    });
  } else if (run >= piece && run < 4 * piece) {
    copy_runs([run](std::byte* to, const std::byte* from) {
      for (size_t done = 0; done + piece < run; done += piece) std::memcpy(to + done, from + done, piece);
      std::memcpy(to + run - piece, from + run - piece, piece);
    });
  } else {
    copy_runs([run](std::byte* to, const std::byte* from) { std::memcpy(to, from, run); });
  }
}

/// Calls `visit(descriptor)` for each entry of a list that is known to be well formed.
template <typename Visit>
void for_each_descriptor(std::span<const uint32_t> list, Visit visit) {
  isa::Descriptor descriptor;
  for (const uint32_t* next = list.data(); next != list.data() + list.size();) {
    next = isa::decode(next, descriptor);
    visit(descriptor);
  }
}

}  // namespace ipusim::sim
