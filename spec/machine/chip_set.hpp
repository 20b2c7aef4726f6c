#pragma once

#include <bitset>
#include <cstdint>

namespace ipusim {

constexpr int64_t max_chips = 1024;

/// It has a bit for each chip.
using ChipSet = std::bitset<max_chips>;

}  // namespace ipusim
