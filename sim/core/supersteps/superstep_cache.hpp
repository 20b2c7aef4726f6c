#pragma once

#include <boost/container/flat_map.hpp>

#include "sim/base/arena.hpp"
#include "sim/core/supersteps/superstep.hpp"

namespace ipusim::sim {

/// The supersteps that one tile has had compiled, and its guess at which comes next.
///
/// A *site* is a place in the tile's program at which a superstep begins, told by the supervisor's pc and registers. It
/// has a variant for each content of memory that it has met, up to a limit.
class SuperstepCache {
 public:
  /// The superstep that is valid for a tile that has just left a sync, or null.
  Superstep* find(const Context& supervisor, const TileMemory& memory) {
    if (guess_ != nullptr && guess_->signature_in(supervisor, memory) == guess_->signature) return enter(guess_);
    return search(supervisor, memory);
  }
  /// After `find` has failed: whether the superstep is worth compiling. Exactly one of the next three must follow.
  [[nodiscard]] bool wants_another() const;
  /// Keeps a copy of what was compiled, and returns that.
  Superstep* add(const Superstep& compiled, const Context& entry, Arena::Cursor& arena);
  /// The superstep could not be compiled, and that will not be tried again.
  void close_site();
  /// The tile has executed a superstep that the cache does not have.
  void lose_track() { last_ = guess_ = nullptr; }

  [[nodiscard]] const Superstep* guess() const { return guess_; }
  /// The supersteps themselves stay in their arena.
  void clear() { *this = {}; }

 private:
  struct Site {
    /// Other variants most likely read the same registers and addresses as this one.
    Superstep* latest = nullptr;
    uint32_t words = 0;
    bool is_closed = false;
  };

  Superstep* search(const Context& supervisor, const TileMemory& memory);
  [[nodiscard]] Superstep* variant_of(const Superstep* like, const Context& supervisor, const TileMemory& memory) const;

  Superstep* enter(Superstep* superstep) {
    if (last_ != nullptr && (last_->followed_by != superstep || superstep != guess_)) {
      if (last_->followed_by != nullptr) last_->followed_by->alternative = superstep;
      last_->followed_by = superstep;
      last_->next = superstep->alternative != nullptr ? superstep->alternative : superstep;
    }
    guess_ = superstep->next;
    return last_ = superstep;
  }

  Superstep* last_ = nullptr;
  Superstep* guess_ = nullptr;
  /// The registers, as bits, that any of its supersteps reads. Only those tell sites apart.
  uint32_t live_registers_ = 0;
  /// That of the last search.
  uint64_t site_ = 0;
  boost::container::flat_map<uint64_t, Site> sites_;
  boost::container::flat_map<uint64_t, Superstep*> by_signature_;
};

}  // namespace ipusim::sim
