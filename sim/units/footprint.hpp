#pragma once

#include <array>

#include "sim/base/extent.hpp"

namespace ipusim::sim {

/// Bytes that include all those of an operand: the first `width` of every `pitch` in a range, or with no pitch, all.
struct Footprint {
  AddressRange range{};
  uint32_t pitch = 0;
  uint32_t width = 0;

  [[nodiscard]] bool overlaps(const Footprint& other) const {
    if (!range.overlaps(other.range)) return false;
    if (pitch == 0 || pitch != other.pitch) return true;
    const Footprint& first = range.begin <= other.range.begin ? *this : other;
    const Footprint& second = &first == this ? other : *this;
    const uint32_t offset = (second.range.begin - first.range.begin) % pitch;
    return offset < first.width || offset + second.width > pitch;
  }

  /// Grows to include the other too.
  void join(const Footprint& other) {
    if (pitch != 0 && pitch == other.pitch && range.begin <= other.range.begin) {
      width = std::max(width, (other.range.begin - range.begin) % pitch + other.width);
      if (width >= pitch) pitch = 0;
    } else {
      pitch = 0;
    }
    range = range.joined(other.range);
  }
};

/// What a slice of a unit's operation writes and reads. A source that it lacks has an empty range.
struct Footprints {
  Footprint result;
  std::array<Footprint, 3> sources;
  /// It draws random numbers, or its operands overlap so that the order of its elements shows in the result.
  bool is_sequential = false;

  /// Whether doing the two in the other order could change a result.
  [[nodiscard]] bool conflicts_with(const Footprints& other) const {
    const auto clobbers = [](const Footprints& writer, const Footprints& reader) {
      return std::ranges::any_of(reader.sources, [&](const Footprint& one) { return one.overlaps(writer.result); });
    };
    return result.overlaps(other.result) || clobbers(*this, other) || clobbers(other, *this);
  }

  void join(const Footprints& other) {
    result.join(other.result);
    for (size_t i = 0; i < sources.size(); ++i) sources[i].join(other.sources[i]);
  }
};

}  // namespace ipusim::sim
