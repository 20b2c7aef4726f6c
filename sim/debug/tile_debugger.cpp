#include "sim/debug/tile_debugger.hpp"

#include <algorithm>
#include <utility>

namespace ipusim::sim {

bool TileDebugger::watch(const Watchpoint& watchpoint) {
  if (watchpoint.bytes == 0 || !core_.memory().contains(watchpoint.address, watchpoint.bytes)) return false;
  unwatch(watchpoint);
  watched_.push_back({watchpoint});
  return true;
}

void TileDebugger::unwatch(const Watchpoint& watchpoint) {
  std::erase_if(watched_, [&](const Watched& watched) { return watched.point == watchpoint; });
}

void TileDebugger::resume(std::optional<uint32_t> stepping) {
  stepping_ = stepping;
  halt_ = due_ = std::nullopt;
  take_change();
}

bool TileDebugger::allows(const Step& step) {
  if (halt_) return false;
  if (const auto changed = take_change(); changed && !(due_ && due_->watchpoint))
    due_ = Halt{step.context, false, changed};
  halt_ = std::exchange(due_, {});
  if (!halt_ && reported_ != std::pair(step.context, step.pc)) {
    // As RISC-V's triggers do, a load or store halts before it happens.
    const Halt here{step.context, breakpoints.contains(step.pc), touched_by(step)};
    if (here.at_breakpoint || here.watchpoint) halt_ = here;
  }
  if (!halt_) return true;
  if (core_.live_context(halt_->context) == nullptr) halt_->context = step.context;
  if (halt_->context == step.context) reported_ = {step.context, step.pc};
  return false;
}

void TileDebugger::executed(const Step& step, const Context& /*state*/) {
  reported_.reset();
  if (stepping_ == step.context) due_ = Halt{step.context};
  const Op op = step.instruction.op;
  if (const auto touched = op == Op::vector || op == Op::matrix ? touched_by(step) : std::nullopt)
    due_ = Halt{step.context, false, touched};
}

std::optional<TileDebugger::Watchpoint> TileDebugger::touched_by(const Step& step) const {
  for (const MemoryAccess& access : step.accesses) {
    for (const auto& [point, value] : watched_) {
      const bool overlaps =
          access.address - point.address < point.bytes || point.address - access.address < access.bytes;
      if (overlaps && point.kind != (access.write ? Watch::read : Watch::write)) return point;
    }
  }
  return std::nullopt;
}

std::optional<TileDebugger::Watchpoint> TileDebugger::take_change() {
  std::optional<Watchpoint> changed;
  for (auto& [point, last_value] : watched_) {
    const auto value = core_.memory().bytes().subspan(point.address - isa::memory_base, point.bytes);
    if (point.kind == Watch::read || std::ranges::equal(value, last_value)) continue;
    last_value.assign(value.begin(), value.end());
    changed = point;
  }
  return changed;
}

}  // namespace ipusim::sim
