#pragma once

// Chips 2k and 2k + 1 share a board, and a link. Rails join chip c to c + 2; a torus also joins the last board to the
// first. That holds within each group of link.group_chips. The groups form a ring: every fourth chip has a gateway,
// with a link to the same place in the two neighbouring groups.

#include <algorithm>

#include "spec/machine/machine.hpp"

namespace ipusim {

constexpr bool share_a_board(ChipId a, ChipId b) { return a.value / 2 == b.value / 2; }

inline bool share_a_group(const Machine& machine, ChipId a, ChipId b) {
  return a.value / machine.link.group_chips == b.value / machine.link.group_chips;
}

/// Among so many chips, counted from the first of their group: along the rail the shorter way, and across the board
/// last.
inline int64_t next_hop_in_group(const Machine& machine, int64_t chips, int64_t from, int64_t to) {
  if (from / 2 == to / 2) return from ^ 1;
  const int64_t boards = ceil_div(chips, 2);
  const int64_t ahead = (to / 2 + boards - from / 2) % boards;
  const bool up = machine.topology == Machine::torus && 2 * ahead != boards ? 2 * ahead < boards : to > from;
  const int64_t along = (from / 2 + (up ? 1 : boards - 1)) % boards * 2 + from % 2;
  // With an odd number of chips, one rail is short.
  return along < chips ? along : from ^ 1;
}

/// The neighbour that traffic takes towards another chip. It leaves a group by the nearest gateway that has a link.
inline ChipId next_hop(const Machine& machine, ChipId from, ChipId to) {
  constexpr int64_t chips_of_gateway = 4;
  const int64_t size = machine.link.group_chips, groups = ceil_div(machine.chips, size);
  const int64_t group = from.value / size, place = from.value % size;
  int64_t goal = to.value % size;
  if (!share_a_group(machine, from, to)) {
    const int64_t ahead = (to.value / size + groups - group) % groups;
    const bool up = 2 * ahead != groups ? 2 * ahead < groups : to > from;
    const int64_t next = (group + (up ? 1 : groups - 1)) % groups * size;
    goal = std::min(place, machine.chips - 1 - next) / chips_of_gateway * chips_of_gateway;
    if (goal == place) return ChipId{next + place};
  }
  return ChipId{group * size + next_hop_in_group(machine, std::min(size, machine.chips - group * size), place, goal)};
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
