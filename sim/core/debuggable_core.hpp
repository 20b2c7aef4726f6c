#pragma once

#include <set>

#include "sim/blocks/core.hpp"
#include "sim/core/make_core.hpp"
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

  /// Observers are shown the instructions at these addresses.
  virtual void set_marks(const std::set<uint32_t>& addresses) = 0;

  [[nodiscard]] virtual const TileEnvironment& environment() const = 0;
  /// The instructions that have retired since the start.
  [[nodiscard]] virtual int64_t retired() const = 0;
  /// Whether all that it does follows from its state, its releases, and the bytes that are written to it between turns.
  [[nodiscard]] virtual bool is_repeatable() const = 0;

  /// Returns nothing if the tile has no such CSR. Reading one here changes nothing.
  [[nodiscard]] virtual std::optional<uint32_t> peek_csr(uint32_t number) = 0;
  /// Returns false unless that CSR can be written.
  virtual bool poke_csr(uint32_t number, uint32_t value) = 0;

  /// The context that executes next: 0 is the supervisor, and i + 1 is worker i.
  [[nodiscard]] virtual uint32_t context_number() const = 0;
  /// Returns null for a worker that is not the one executing.
  virtual Context* live_context(uint32_t number) = 0;
  /// What a worker will start with, if it has been started and has yet to execute.
  [[nodiscard]] virtual std::optional<Context> waiting_worker(uint32_t number) const = 0;
};

}  // namespace ipusim::sim
