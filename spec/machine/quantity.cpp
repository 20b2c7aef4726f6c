#include "spec/machine/quantity.hpp"

#include <algorithm>
#include <array>
#include <limits>
#include <vector>

#include "support/error.hpp"
#include "support/parse_number.hpp"
#include "support/suggestion.hpp"

namespace ipusim {
namespace {

struct UnitName {
  Dimension dimension;
  std::string_view name;
  int64_t scale;
  bool printed = true;
};

// Ascending within a dimension. Sizes have no decimal units: people write KB for both 1,000 and 1,024 bytes.
constexpr auto units = std::to_array<UnitName>({
    {Dimension::count, "", 1},
    {Dimension::size, "B", 1},
    {Dimension::size, "KiB", 1 << 10},
    {Dimension::size, "MiB", 1 << 20},
    {Dimension::size, "GiB", 1 << 30},
    {Dimension::frequency, "Hz", 1},
    {Dimension::frequency, "kHz", 1'000},
    {Dimension::frequency, "MHz", 1'000'000},
    {Dimension::frequency, "GHz", 1'000'000'000},
    {Dimension::time, "ps", 1},
    {Dimension::time, "ns", 1'000},
    {Dimension::time, "us", 1'000'000},
    {Dimension::time, "\u00b5s", 1'000'000, false},
    {Dimension::time, "\u03bcs", 1'000'000, false},
    {Dimension::time, "ms", 1'000'000'000},
    {Dimension::time, "s", 1'000'000'000'000},
    {Dimension::rate, "B/s", 1},
    {Dimension::rate, "kB/s", 1'000},
    {Dimension::rate, "MB/s", 1'000'000},
    {Dimension::rate, "MiB/s", 1 << 20, false},
    {Dimension::rate, "Gbit/s", 125'000'000, false},
    {Dimension::rate, "GB/s", 1'000'000'000},
    {Dimension::rate, "GiB/s", 1 << 30, false},
    {Dimension::rate, "TB/s", 1'000'000'000'000},
    {Dimension::fraction, "", 1'000'000},
    {Dimension::energy, "fJ", 1'000},
    {Dimension::energy, "pJ", 1'000'000},
    {Dimension::energy, "nJ", 1'000'000'000},
    {Dimension::power, "mW", 1'000},
    {Dimension::power, "W", 1'000'000},
    {Dimension::power, "kW", 1'000'000'000},
    {Dimension::area, "um2", 1'000'000},
    {Dimension::area, "um^2", 1'000'000, false},
    {Dimension::area, "\u00b5m\u00b2", 1'000'000, false},
    {Dimension::area, "\u03bcm\u00b2", 1'000'000, false},
    {Dimension::area, "mm2", 1'000'000'000'000},
    {Dimension::area, "mm^2", 1'000'000'000'000, false},
    {Dimension::area, "mm\u00b2", 1'000'000'000'000, false},
});

constexpr size_t max_digits = 24;

const UnitName& find_unit(std::string_view text, std::string_view name, Dimension dimension, int64_t example) {
  std::vector<std::string> names;
  for (const UnitName& unit : units) {
    if (unit.dimension != dimension) continue;
    if (unit.name == name) return unit;
    names.emplace_back(unit.name);
  }
  const std::string good = format_quantity(example, dimension);
  if (dimension == Dimension::count || dimension == Dimension::fraction)
    throw InputError("'{}' is not a plain number such as {}", text, good);
  if (name.empty()) {
    throw InputError("'{}' has no unit; did you mean '{}{}'?", text, text, good.substr(good.find(' ')));
  }
  if (dimension == Dimension::size && name.size() <= 2 && name != "b") {
    throw InputError("unknown unit '{}'; {}", name, suggestion(fmt::format("{}iB", name[0]), names));
  }
  throw InputError("unknown unit '{}'; {}", name, suggestion(name, names));
}

}  // namespace

int64_t parse_quantity(std::string_view text, Dimension dimension, int64_t example) {
  const bool negative = text.starts_with('-');
  const std::string_view magnitude = text.substr(negative || text.starts_with('+') ? 1 : 0);
  const std::string_view number = magnitude.substr(0, magnitude.find_first_not_of("0123456789.,_"));
  const std::string good = format_quantity(example, dimension);
  if (number.find_first_of(",_") != std::string_view::npos) {
    throw InputError("'{}' is ambiguous; write digits with no separator but a decimal point, such as {}", text, good);
  }
  if (number.empty() || number == "." || number.size() > max_digits ||
      std::count(number.begin(), number.end(), '.') > 1) {
    throw InputError("'{}' is not a value such as {}", text, good);
  }
  if (number.size() > 1 && number[0] == '0' && number[1] != '.') {
    throw InputError("'{}' is octal to some YAML readers and decimal to others; drop the leading zero", text);
  }
  const size_t unit_start = std::min(magnitude.find_first_not_of(" \t", number.size()), magnitude.size());
  std::string_view unit_name = magnitude.substr(unit_start);
  // Data sheets put one between a number and its unit.
  if (constexpr std::string_view no_break_space = "\u00a0"; unit_name.starts_with(no_break_space))
    unit_name.remove_prefix(no_break_space.size());
  const UnitName& unit = find_unit(text, unit_name, dimension, example);

  __int128_t digits = 0;
  __int128_t divisor = 1;
  bool in_fraction = false;
  for (const char digit : number) {
    if (digit == '.') {
      in_fraction = true;
      continue;
    }
    digits = digits * 10 + (digit - '0');
    if (in_fraction) divisor *= 10;
  }
  const __int128_t scaled = digits * unit.scale;
  if ((dimension == Dimension::count || dimension == Dimension::size) && scaled % divisor != 0) {
    throw InputError("'{}' is not a whole number{}, such as {}", text, unit.name.empty() ? "" : " of bytes", good);
  }
  const auto value =
      static_cast<int64_t>(std::min<__int128_t>((scaled + divisor / 2) / divisor, std::numeric_limits<int64_t>::max()));
  return negative ? -value : value;
}

TilePlace parse_tile_place(std::string_view text) {
  const size_t colon = text.find(':');
  TilePlace place;
  if (colon == std::string_view::npos || !parse_number(text.substr(0, colon), place.chip.value) ||
      !parse_number(text.substr(colon + 1), place.tile.value)) {
    throw InputError("'{}' is not a tile as CHIP:TILE, such as 0:7", text);
  }
  return place;
}

std::string format_quantity(int64_t value, Dimension dimension) {
  if (dimension == Dimension::count) return fmt::format("{}", value);
  const UnitName* best = nullptr;
  for (const UnitName& unit : units) {
    if (unit.dimension != dimension || !unit.printed) continue;
    const bool exact = dimension != Dimension::size || value % unit.scale == 0;
    if (best == nullptr || (value >= unit.scale && exact)) best = &unit;
  }
  std::string text = fmt::format("{}", value / best->scale);
  int64_t rest = value % best->scale;
  if (rest != 0) text += '.';
  for (; rest != 0; rest = rest * 10 % best->scale) text += static_cast<char>('0' + rest * 10 / best->scale);
  return best->name.empty() ? text : fmt::format("{} {}", text, best->name);
}

}  // namespace ipusim
