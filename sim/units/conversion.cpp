#include "sim/units/conversion.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include "sim/units/kernels.hpp"
#include "spec/half.hpp"

namespace ipusim::sim {
namespace {

using isa::ElementType;

template <typename Stored, typename Convert>
void load_each(const Elements& from, std::span<uint32_t> lanes, Convert convert) {
  const std::byte* next = from.data;
  for (uint32_t& lane : lanes) {
    Stored value;
    std::memcpy(&value, next, sizeof(Stored));
    lane = convert(value);
    next += from.stride * static_cast<ptrdiff_t>(sizeof(Stored));
  }
}

template <typename Stored, typename Convert>
void store_each(std::span<const uint32_t> lanes, const Elements& to, Convert convert) {
  std::byte* next = to.data;
  for (const uint32_t lane : lanes) {
    const auto value = static_cast<Stored>(convert(lane));
    std::memcpy(next, &value, sizeof(Stored));
    next += to.stride * static_cast<ptrdiff_t>(sizeof(Stored));
  }
}

constexpr auto unchanged = [](auto value) { return static_cast<uint32_t>(value); };

int32_t truncated(float value) {
  if (std::isnan(value)) return 0;
  if (std::abs(value) < 0x1p31F) return static_cast<int32_t>(value);
  return value < 0 ? std::numeric_limits<int32_t>::min() : std::numeric_limits<int32_t>::max();
}

void change_domain(std::span<uint32_t> lanes, bool to_float) {
  for (uint32_t& lane : lanes) {
    lane = to_float ? std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(lane)))
                    : static_cast<uint32_t>(truncated(std::bit_cast<float>(lane)));
  }
}

uint16_t round_stochastically(float value, uint32_t random) {
  const uint16_t nearest = float_to_half(value);
  const double near = half_to_float(nearest);
  if (!std::isfinite(near) || near == value) return nearest;
  const uint16_t other = std::abs(near) < std::abs(value) ? nearest + 1 : nearest - 1;
  return random * 0x1p-32 < (value - near) / (half_to_float(other) - near) ? other : nearest;
}

void load_halves(const Elements& from, std::span<uint32_t> lanes) {
  if (from.stride != 1) {
    return load_each<uint16_t>(from, lanes, [](uint16_t half) { return std::bit_cast<uint32_t>(half_to_float(half)); });
  }
  vector_kernels().widen_halves(reinterpret_cast<const uint16_t*>(from.data), reinterpret_cast<float*>(lanes.data()),
                                lanes.size());
}

void store_halves(std::span<const uint32_t> lanes, const Elements& to, RandomGenerator* random) {
  if (to.stride != 1 || random != nullptr) {
    return store_each<uint16_t>(lanes, to, [&](uint32_t lane) {
      const auto value = std::bit_cast<float>(lane);
      return random != nullptr ? round_stochastically(value, random->next()) : float_to_half(value);
    });
  }
  vector_kernels().narrow_to_halves(reinterpret_cast<const float*>(lanes.data()), reinterpret_cast<uint16_t*>(to.data),
                                    lanes.size());
}

}  // namespace

void load_lanes(const Elements& from, bool to_float, std::span<uint32_t> lanes) {
  switch (from.type) {
    case ElementType::f16: load_halves(from, lanes); break;
    case ElementType::u16: load_each<uint16_t>(from, lanes, unchanged); break;
    case ElementType::u8: load_each<uint8_t>(from, lanes, unchanged); break;
    case ElementType::i8: load_each<int8_t>(from, lanes, unchanged); break;
    default: load_each<uint32_t>(from, lanes, unchanged); break;
  }
  if (isa::is_float(from.type) != to_float) change_domain(lanes, to_float);
}

void store_lanes(std::span<uint32_t> lanes, bool from_float, const Elements& to, RandomGenerator* random) {
  if (isa::is_float(to.type) != from_float) change_domain(lanes, !from_float);
  switch (to.type) {
    case ElementType::f16: return store_halves(lanes, to, random);
    case ElementType::u16: return store_each<uint16_t>(lanes, to, unchanged);
    case ElementType::u8:
    case ElementType::i8: return store_each<uint8_t>(lanes, to, unchanged);
    default: return store_each<uint32_t>(lanes, to, unchanged);
  }
}

}  // namespace ipusim::sim
