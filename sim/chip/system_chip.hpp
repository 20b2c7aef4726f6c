#pragma once

#include <memory>
#include <span>

#include "sim/chip/chip_health.hpp"
#include "spec/counters.hpp"
#include "spec/isa/extension.hpp"
#include "spec/machine/chip_set.hpp"
#include "spec/trace.hpp"

namespace ipusim::sim {

class Chip;

/// Where a chip has got to in the phases of bulk-synchronous execution.
struct ChipProgress {
  enum class Phase { computing, console_full, at_sync, halted };

  Phase phase = Phase::halted;
  /// At a sync, these are its zone and what the tiles' sync group registers hold.
  isa::Zone zone = isa::Zone::chip;
  uint64_t group = 0;
  /// At a sync, this says that its exchange uses streams or streaming memory.
  bool uses_gateway = false;
  /// At a sync this is the time of the release, and otherwise the time that all the tiles have reached.
  Cycles now;

  [[nodiscard]] bool is_at_gateway() const { return phase == Phase::at_sync && uses_gateway; }
};

/// A chip of the system, whether this device simulates it (a Chip) or another rank's does (a DistantChip).
class SystemChip {
 public:
  ChipHealth health;

  explicit SystemChip(ChipId id) : health(id), id_(id) {}
  virtual ~SystemChip() = default;

  [[nodiscard]] ChipId id() const { return id_; }
  /// Returns null if another device simulates the chip.
  virtual Chip* here() = 0;
  [[nodiscard]] const ChipProgress& progress() const { return progress_; }

  /// Starts the first `tiles` tiles at cycle 0.
  virtual void start(uint32_t tiles, TileAddress entry) = 0;
  /// Zeroes the counters.
  virtual void begin_run(uint32_t host_word, Tracing tracing) = 0;
  /// At a sync, holds the release until `time`. `path` has the cycles by which another chip or the host got there.
  virtual void delay_release(Cycles time, const RunCounters& path) = 0;

  [[nodiscard]] virtual RunCounters counters() const = 0;
  /// Completes a fault of the whole chip with the place of one tile: the first that is at the present sync, or that
  /// has exited.
  [[nodiscard]] virtual Fault locate(Fault fault) const = 0;

 protected:
  ChipProgress progress_;

 private:
  ChipId id_;
};

/// All the chips of a system, in order.
using Chips = std::span<const std::unique_ptr<SystemChip>>;

}  // namespace ipusim::sim
