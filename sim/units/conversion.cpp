#include "sim/units/conversion.hpp"

#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "sim/units/kernels.hpp"
#include "spec/format_storage.hpp"

namespace ipusim::sim {
namespace {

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

/// Chooses between the two neighbours of `value`, each with a probability in proportion to its nearness.
template <DataType type>
uint32_t round_stochastically(float value, uint32_t random) {
  const NumberFormat& format = format_of(type);
  const uint32_t nearest = encode_float(format, value);
  const double near = decode_float(format, nearest);
  if (!std::isfinite(near) || near == value) return nearest;
  const uint32_t other = std::abs(near) < std::abs(value) ? nearest + 1 : nearest - 1;
  return random * 0x1p-32 < (value - near) / (decode_float(format, other) - near) ? other : nearest;
}

// The first parameter of `load` and `store` only chooses the overload.

template <typename Stored>
void load(Stored /*unused*/, const Elements& from, std::span<uint32_t> lanes) {
  // A float32 is copied as its bits. Signed integers extend their sign.
  using Integer = std::conditional_t<std::is_integral_v<Stored>, Stored, uint32_t>;
  load_each<Integer>(from, lanes, [](Integer value) { return static_cast<uint32_t>(value); });
}

template <typename Stored>
void store(Stored /*unused*/, std::span<const uint32_t> lanes, const Elements& to, RandomGenerator* /*random*/) {
  store_each<UnsignedOfSize<sizeof(Stored)>>(lanes, to, [](uint32_t lane) { return lane; });
}

void load(Nibble /*unused*/, const Elements& from, std::span<uint32_t> lanes) {
  ptrdiff_t nibble = from.high_nibble ? 1 : 0;
  for (uint32_t& lane : lanes) {
    lane = Nibble(std::to_integer<int32_t>(from.data[nibble >> 1]) >> (nibble & 1) * 4).value();
    nibble += from.stride;
  }
}

template <DataType type>
void load(NarrowFloat<type> stored, const Elements& from, std::span<uint32_t> lanes) {
  load_each<decltype(stored.bits)>(
      from, lanes, [](uint32_t bits) { return std::bit_cast<uint32_t>(decode_float(format_of(type), bits)); });
}

template <DataType type>
void store(NarrowFloat<type> stored, std::span<const uint32_t> lanes, const Elements& to, RandomGenerator* random) {
  store_each<decltype(stored.bits)>(lanes, to, [&](uint32_t lane) {
    const auto value = std::bit_cast<float>(lane);
    return random != nullptr ? round_stochastically<type>(value, random->next()) : encode_float(format_of(type), value);
  });
}

/// Converts contiguous elements of i4 to float lanes, a byte at a time.
void widen_nibbles(const Elements& from, std::span<uint32_t> lanes) {
  static constexpr auto pairs = [] {
    std::array<std::array<float, 2>, 256> values{};
    for (int32_t byte = 0; byte < 256; ++byte)
      values[byte] = {static_cast<float>(Nibble(byte).value()), static_cast<float>(Nibble(byte >> 4).value())};
    return values;
  }();
  const auto* next = reinterpret_cast<const uint8_t*>(from.data);
  size_t i = 0;
  if (from.high_nibble && !lanes.empty()) lanes[i++] = std::bit_cast<uint32_t>(pairs[*next++][1]);
  for (; i + 2 <= lanes.size(); i += 2) std::memcpy(&lanes[i], &pairs[*next++], sizeof(pairs[0]));
  if (i < lanes.size()) lanes[i] = std::bit_cast<uint32_t>(pairs[*next][0]);
}

}  // namespace

void load_lanes(const Elements& from, bool to_float, std::span<uint32_t> lanes) {
  if (to_float && from.stride == 1) {
    if (const auto widen = vector_kernels().widen[static_cast<size_t>(from.type)])
      return widen(from.data, reinterpret_cast<float*>(lanes.data()), lanes.size());
    if (from.type == isa::ElementType::i4) return widen_nibbles(from, lanes);
  }
  with_storage(from.type, [&](auto stored) { load(stored, from, lanes); });
  if (isa::is_float(from.type) != to_float) change_domain(lanes, to_float);
}

void store_lanes(std::span<uint32_t> lanes, bool from_float, const Elements& to, RandomGenerator* random,
                 bool saturates) {
  const NumberFormat& format = isa::format_of(to.type);
  if (format.is_float() != from_float) change_domain(lanes, !from_float);
  if (format.is_narrow_float()) {
    if (saturates) {
      const auto largest = static_cast<float>(format.largest());
      for (uint32_t& lane : lanes)
        lane = std::bit_cast<uint32_t>(std::clamp(std::bit_cast<float>(lane), -largest, largest));
    }
    if (to.stride == 1 && random == nullptr) {
      const auto narrow = vector_kernels().narrow[static_cast<size_t>(to.type)];
      return narrow(reinterpret_cast<const float*>(lanes.data()), to.data, lanes.size());
    }
  }
  with_storage(to.type, [&](auto stored) { store(stored, lanes, to, random); });
}

}  // namespace ipusim::sim
