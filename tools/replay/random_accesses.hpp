#pragma once

#include <algorithm>

#include "sim/rtl/axi_transaction.hpp"
#include "tools/replay/dice.hpp"

namespace ipusim::replay {

/// Reads and writes of a memory's first 16 KiB, with the data that the reads must give. They overlap, have any
/// alignment, and cross the boundaries of pages.
class RandomAccesses : Dice {
 public:
  using Dice::Dice;

  rtl::AxiTransaction next() {
    constexpr int64_t bytes = 16 << 10;
    rtl::AxiTransaction transaction{.idle_clocks = between(0, 3)};
    if (contents_.empty()) {
      contents_.resize(bytes);
      add(transaction, 0, bytes, true);
    }
    for (int64_t count = between(1, 12); count > 0; --count) {
      const int64_t size = between(1, int64_t{1} << between(0, 12));
      const int64_t address = std::min(one_in(2) ? between(4000, 4200) : between(0, bytes), bytes - size);
      add(transaction, address, size, one_in(2));
    }
    return transaction;
  }

 private:
  void add(rtl::AxiTransaction& transaction, uint64_t address, size_t size, bool write) {
    const auto data = std::span(contents_).subspan(address, size);
    if (write) std::ranges::generate(data, [&] { return static_cast<std::byte>(bits()); });
    transaction.accesses.add({address, data, write});
  }

  std::vector<std::byte> contents_;
};

}  // namespace ipusim::replay
