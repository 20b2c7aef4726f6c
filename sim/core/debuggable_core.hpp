#pragma once

#include "sim/blocks/core.hpp"
#include "sim/core/tile_observer.hpp"
#include "support/error.hpp"

namespace ipusim::sim {

/// A core whose instructions can be watched one at a time, and whose registers a debugger can reach.
class DebuggableCore : public Core {
 public:
  /// Throws InputError if the core is of another kind.
  static DebuggableCore& of(Core& core) {
    if (auto* debuggable = dynamic_cast<DebuggableCore*>(&core)) return *debuggable;
    throw InputError("this tile's core cannot be debugged or logged");
  }

  /// The observer must live until it is removed.
  virtual void add(TileObserver& observer) = 0;
  virtual void remove(TileObserver& observer) = 0;

  /// The context that executes next: 0 is the supervisor, and i + 1 is worker i.
  [[nodiscard]] virtual uint32_t context_number() const = 0;
  /// Returns null for a worker that is not the one executing.
  virtual Context* live_context(uint32_t number) = 0;
  /// What a worker will start with, if it has been started and has yet to execute.
  [[nodiscard]] virtual std::optional<Context> waiting_worker(uint32_t number) const = 0;
};

}  // namespace ipusim::sim
