#pragma once

#include <array>
#include <string_view>
#include <utility>

#include "spec/machine/machine.hpp"

namespace ipusim {

/// The area of one chip, in square millimetres. docs/energy.md gives the rules.
struct ChipArea {
  /// These two are of all the tiles, the spare ones included.
  double memory = 0;
  double logic = 0;
  double exchange = 0;
  /// The links, the host's interface, the pads and all else.
  double rest = 0;

  [[nodiscard]] double total() const { return memory + logic + exchange + rest; }
  [[nodiscard]] std::array<std::pair<std::string_view, double>, 4> parts() const {
    return {{{"memory", memory}, {"logic", logic}, {"exchange", exchange}, {"rest", rest}}};
  }
};

ChipArea area_of(const Machine& machine);

/// How many times larger a machine's parts are than those of `mk2`, which the coefficients of energy are stated for.
/// Both are measured with the machine's own coefficients of area.
struct RelativeSizes {
  double tile_memory, tile_logic, tile, chip;

  explicit RelativeSizes(const Machine& machine);
};

}  // namespace ipusim
