#pragma once

// Chips 2k and 2k + 1 share a board, and a link. Rails join chip c to c + 2; a torus also joins the last board to the
// first.

#include "spec/machine/machine.hpp"

namespace ipusim {

constexpr bool share_a_board(ChipId a, ChipId b) { return a.value / 2 == b.value / 2; }

/// The neighbour that traffic takes towards another chip: along the rail the shorter way, and across the board last.
inline ChipId next_hop(const Machine& machine, ChipId from, ChipId to) {
  const ChipId across{from.value ^ 1};
  if (share_a_board(from, to)) return across;
  const int64_t boards = ceil_div(machine.chips, 2);
  const int64_t board = from.value / 2;
  const int64_t ahead = (to.value / 2 + boards - board) % boards;
  const bool up = machine.topology == Machine::torus && 2 * ahead != boards ? 2 * ahead < boards : to > from;
  const int64_t along = (board + (up ? 1 : boards - 1)) % boards * 2 + from.value % 2;
  // With an odd number of chips, one rail is short.
  return along < machine.chips ? ChipId{along} : across;
}

inline int64_t hops_between(const Machine& machine, ChipId from, ChipId to) {
  int64_t hops = 0;
  for (; from != to; from = next_hop(machine, from, to)) ++hops;
  return hops;
}

/// It carries traffic both ways.
struct ChipLink {
  ChipId low;
  ChipId high;

  /// Any link touches a negative number, which leaves the chip open.
  [[nodiscard]] bool touches(int64_t chip) const { return chip < 0 || chip == low.value || chip == high.value; }
};

/// In the order that numbers them: by their lower chip, then their higher.
inline std::vector<ChipLink> links_of(const Machine& machine) {
  std::vector<ChipLink> links;
  for (ChipId low; low.value < machine.chips; ++low.value) {
    for (ChipId high{low.value + 1}; high.value < machine.chips; ++high.value) {
      if (next_hop(machine, low, high) == high || next_hop(machine, high, low) == low) links.push_back({low, high});
    }
  }
  return links;
}

}  // namespace ipusim
