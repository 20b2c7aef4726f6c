// Debian's asmjit cannot go into a shared library. A tile that is stepped never translates its code, so these
// definitions take the translator's place, and say that this host has none.

#ifdef __clang__
#pragma clang diagnostic ignored "-Wunused-private-field"
#endif

#include "sim/core/translator/translation.hpp"

namespace ipusim::sim {

bool Translation::is_possible() { return false; }

std::shared_ptr<const Translation> Translation::of(std::span<const std::shared_ptr<const CodePage>> /*pages*/,
                                                   uint32_t /*memory_bytes*/) {
  return nullptr;
}

// NOLINTNEXTLINE(readability-convert-member-functions-to-static)
bool Translation::run(Context& /*context*/, std::byte* /*memory*/, Progress& /*progress*/) const { return false; }

}  // namespace ipusim::sim
