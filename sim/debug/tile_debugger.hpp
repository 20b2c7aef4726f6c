#pragma once

#include <optional>
#include <set>

#include "sim/core/debuggable_core.hpp"

namespace ipusim::sim {

/// Stops one tile at breakpoints, watchpoints and steps. It changes neither the tile's memory nor its cycles.
class TileDebugger : TileObserver {
 public:
  enum class Watch : uint8_t { write, read, access };

  struct Watchpoint {
    Watch kind;
    uint32_t address;
    uint32_t bytes;

    friend bool operator==(const Watchpoint&, const Watchpoint&) = default;
  };

  struct Halt {
    uint32_t context = 0;
    bool at_breakpoint = false;
    std::optional<Watchpoint> watchpoint;
  };

  std::set<uint32_t> breakpoints;

  explicit TileDebugger(DebuggableCore& core) : core_(core) { core.add(*this); }
  TileDebugger(const TileDebugger&) = delete;
  TileDebugger& operator=(const TileDebugger&) = delete;
  ~TileDebugger() override { core_.remove(*this); }

  /// False unless it lies in the tile's memory.
  bool watch(const Watchpoint& watchpoint);
  void unwatch(const Watchpoint& watchpoint);

  /// With a context, it halts again once that has executed an instruction.
  void resume(std::optional<uint32_t> stepping = {});
  /// Before the tile's next instruction, whenever that is.
  void halt_soon() { due_ = Halt{}; }
  /// Why the tile stands still, if it is this that holds it.
  [[nodiscard]] const std::optional<Halt>& halt() const { return halt_; }

 private:
  struct Watched {
    Watchpoint point;
    /// To notice what exchanges and DMA write.
    std::vector<std::byte> last_value;
  };

  bool allows(const Step& step) override;
  void executed(const Step& step, const Context& state) override;
  [[nodiscard]] std::optional<Watchpoint> touched_by(const Step& step) const;
  /// One whose memory is not what it was at the last call.
  std::optional<Watchpoint> take_change();

  DebuggableCore& core_;
  std::vector<Watched> watched_;
  std::optional<uint32_t> stepping_;
  std::optional<Halt> due_;
  std::optional<Halt> halt_;
  /// The instruction at which it last halted, which must not halt it again.
  std::optional<std::pair<uint32_t, uint32_t>> reported_;
};

}  // namespace ipusim::sim
