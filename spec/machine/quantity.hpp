#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "spec/units.hpp"

namespace ipusim {

enum class Dimension { count, size, frequency, time, rate, fraction, energy, power, area };

/// Reads "624 KiB" or "1.325 GHz" as a whole number of the unit that Machine has for the dimension.
/// Throws InputError with a hint, but without a place: the caller knows that. `example` is a good value.
int64_t parse_quantity(std::string_view text, Dimension dimension, int64_t example);

/// Reads "CHIP:TILE". Throws as parse_quantity does.
TilePlace parse_tile_place(std::string_view text);

/// The inverse of parse_quantity, exact, in the largest unit that fits.
std::string format_quantity(int64_t value, Dimension dimension);

}  // namespace ipusim
