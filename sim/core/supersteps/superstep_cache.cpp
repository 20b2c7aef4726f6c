#include "sim/core/supersteps/superstep_cache.hpp"

#include <cstring>

namespace ipusim::sim {
namespace {

/// A site whose variants take more than this has values that never recur, such as indices. The variants of a layer
/// that a hundred calls share fit.
constexpr uint32_t most_words_of_site = 12 << 10;
/// A program that never comes the same way twice must not grow the cache for ever.
constexpr size_t most_sites = 1 << 14;

}  // namespace

Superstep* SuperstepCache::variant_of(const Superstep* like, const Context& supervisor,
                                      const TileMemory& memory) const {
  if (like == nullptr) return nullptr;
  const auto found = by_signature_.find(like->signature_in(supervisor, memory));
  return found != by_signature_.end() ? found->second : nullptr;
}

Superstep* SuperstepCache::search(const Context& supervisor, const TileMemory& memory) {
  site_ = hash_registers(supervisor, live_registers_);
  const auto site = sites_.find(site_);
  Superstep* found = site != sites_.end() ? variant_of(site->second.latest, supervisor, memory) : nullptr;
  if (found == nullptr && last_ != nullptr) found = variant_of(last_->followed_by, supervisor, memory);
  return found != nullptr ? enter(found) : nullptr;
}

bool SuperstepCache::wants_another() const {
  const auto site = sites_.find(site_);
  return site != sites_.end() ? !site->second.is_closed : sites_.size() < most_sites;
}

Superstep* SuperstepCache::add(const Superstep& compiled, const Context& entry, Arena::Cursor& arena) {
  live_registers_ |= compiled.reads;
  Site& site = sites_[hash_registers(entry, live_registers_)];
  const size_t words = sizeof(Superstep) / 4 + compiled.words;
  site.words += static_cast<uint32_t>(words);
  site.is_closed = site.words > most_words_of_site;
  Superstep*& kept = by_signature_[compiled.signature];
  if (kept == nullptr) kept = static_cast<Superstep*>(std::memcpy(arena.take(words).data(), &compiled, 4 * words));
  return site.latest = enter(kept);
}

void SuperstepCache::close_site() {
  sites_[site_].is_closed = true;
  lose_track();
}

}  // namespace ipusim::sim
