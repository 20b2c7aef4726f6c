#include "sim/chip/chip.hpp"

#include <sys/mman.h>
#include <tbb/parallel_for.h>

#include <algorithm>

#include "sim/base/transaction.hpp"
#include "sim/rtl/axi_instance.hpp"
#include "support/error.hpp"

namespace ipusim::sim {
namespace {

/// The issue slots of one call bound how long the device ignores its host. After a sync all tiles share `chip_budget`.
/// Those that need more then take long turns, a few at a time, so that a tile's data is used while it is in the cache.
constexpr int64_t chip_budget = 32 << 20;
constexpr int64_t long_turn = 2 << 20;
constexpr size_t tiles_in_long_turn = 32;

/// Fewer tiles than this, fresh from a sync, are not worth waking another thread for.
constexpr size_t min_parallel_tiles = 8;

size_t tile_stride(const Machine& machine) {
  return static_cast<size_t>(round_up(machine.tile.memory + static_cast<int64_t>(TileMemory::slack_bytes), 4096));
}

}  // namespace

Chip::Chip(const sc_core::sc_module_name& name, const Machine& machine, CodeCache& code, ChipId id,
           const TileBinder& binder, bool here)
    : sc_module(name),
      fabric("fabric", machine, id),
      health(id),
      sync_("sync", machine),
      environment_{machine, code, id},
      here_(here),
      memory_(tile_stride(machine) * (here ? machine.chip.tiles : 1), PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE) {
  if (!memory_) throw UnrecoverableError("cannot reserve address space for chip {}: {}", id.value, errno_text());
  // Where huge pages are the host's default, touching one tile would cost the memory of several.
  ::madvise(memory_.bytes().data(), memory_.bytes().size(), MADV_NOHUGEPAGE);
  sync_socket_.bind(sync_.socket);
  for (uint32_t index = 0; index < (here ? machine.chip.tiles : 1); ++index) {
    const auto memory = memory_.bytes().subspan(index * tile_stride(machine), machine.tile.memory);
    tiles_.push_back(std::make_unique<Tile>(fmt::format("tile{}", index).c_str(), environment_, TileId{index}, memory));
    if (binder) {
      binder(id, TileId{index}, fabric, *tiles_.back());
    } else {
      fabric.tiles.bind(tiles_.back()->sram);
    }
  }
}

void Chip::attach(rtl::Instances& instances) {
  sync_.use(instances.make_sync(id()));
  for (const TileId tile : instances.tiles_of(id())) {
    core(tile).use(instances.make_amp({id(), tile}));
    if (auto* port = instances.make_exchange({id(), tile})) fabric.use(tile, *port);
    if (auto* peripheral = instances.make_peripheral({id(), tile})) {
      peripherals_[tile] = peripheral;
      core(tile).enable_peripherals();
    }
  }
}

void Chip::start(uint32_t tiles, TileAddress entry) {
  followed_ = {};
  phase_ = Phase::computing;
  now_ = {};
  if (!here_) return;
  active_ = tiles;
  fabric.connect(tiles);
  tlm_write(sync_socket_[0], SyncController::configure_port, storage_of(tiles));
  runners_.clear();
  for (uint32_t index = 0; index < tiles; ++index) {
    tiles_[index]->core.start(entry);
    runners_.push_back({.tile = TileId{index}, .needs_resume = false});
  }
  fresh_ = true;
  sets_.assign(tiles, 0);
}

void Chip::clear() {
  ::madvise(memory_.bytes().data(), memory_.bytes().size(), MADV_DONTNEED);
  for (const auto& tile : tiles_) tile->core.start({});
  active_ = 0;
  for (const auto& [tile, peripheral] : peripherals_) peripheral->reset();
  health.note_cleared();
}

void Chip::clear(TileId tile) {
  ::madvise(core(tile).memory().bytes().data(), tile_stride(environment_.machine), MADV_DONTNEED);
  core(tile).memory().forget_code();
}

void Chip::record(TraceRecord::Kind kind, TileId tile, Cycles begin, Cycles end, TileAddress address) {
  if (environment_.tracing) trace_.push_back({begin, end, address, static_cast<uint16_t>(tile.value), kind});
}

void Chip::record_release(bool used_host) {
  if (!environment_.tracing) return;
  auto participant = participants_.begin();
  for (const Runner& runner : runners_) {
    if (runner.stop == Stop::sync)
      record(TraceRecord::Kind::exchange, runner.tile, now_, participant++->end, runner.request.list);
  }
  if (timelines_.met(0)) record(TraceRecord::Kind::release, {}, now_, now_, TileAddress{used_host});
}

void Chip::begin_run(uint32_t host_word, bool tracing) {
  environment_.tracing = tracing;
  trace_.clear();
  environment_.host_word = host_word;
  counters_ = {};
  timelines_.restart(now_);
}

Chip::Status Chip::status() const {
  const bool at_gateway = phase_ == Phase::at_sync && std::ranges::any_of(participants_, [&](const Participant& one) {
                            return fabric.uses_gateway(one.tile);
                          });
  return {phase_, zone_, at_gateway, group_, now_, counters(), locate({})};
}

void Chip::follow(const Status& status) {
  followed_ = status;
  if (here_) return;
  phase_ = status.phase;
  zone_ = status.zone;
  group_ = status.group;
  delay_release(status.now, status.counters);
  counters_ = {.instructions = status.counters.instructions,
               .syncs = status.counters.syncs,
               .exchange_bytes = status.counters.exchange_bytes};
}

Fault Chip::locate(Fault fault) const {
  if (here_) return witness().locate(fault);
  const Fault& place = followed_.place;
  return {fault.cause, fault.value, fault.detail, id(), place.tile, place.context, place.pc};
}

RunCounters Chip::counters() const {
  const RunCounters& path = timelines_.path();
  RunCounters all{path.compute, path.exchange, path.sync, path.host};
  return all += counters_;
}

template <typename Action>
void Chip::guarded(Runner& runner, Action action) {
  if (runner.fault) return;
  try {
    action();
  } catch (const Trap& trap) {
    runner.fault = std::make_unique<Fault>(core(runner.tile).locate(trap.fault));
  }
}

void Chip::resume(Runner& runner) {
  if (!std::exchange(runner.needs_resume, false)) return;
  fabric.deliver(runner.tile);
  core(runner.tile).resume(runner.began);
}

void Chip::execute(Runner& runner, int64_t budget, Cycles deadline) {
  TileCore& tile = core(runner.tile);
  const int64_t before = tile.retired();
  runner.stop = tile.run(budget, deadline);
  if (runner.stop == Stop::access) [[unlikely]]
    serve_peripheral(runner);
  runner.retired += tile.retired() - before;
  runner.clock = tile.clock();
  runner.request = tile.request();
  runner.set = tile.is_io_tile() ? 1 : 0;
}

void Chip::serve_peripheral(Runner& runner) {
  TileCore& tile = core(runner.tile);
  PeripheralAccess access = tile.access();
  const Cycles wait =
      peripherals_.at(runner.tile)->access(access.offset, storage_of(access.value), access.write, tile.context_clock());
  tile.finish_access(access.value, wait);
  runner.stop = Stop::budget;
}

void Chip::collect(Runner& runner, MessageArena::Cursor& cursor) {
  if (runner.stop == Stop::sync) runner.list_hash = fabric.collect(runner.tile, runner.request, runner.clock, cursor);
}

void Chip::choose_turn(bool fresh) {
  turn_.clear();
  for (Runner& runner : runners_) {
    if (!runner.running()) continue;
    runner.stop = Stop::budget;
    turn_.push_back(&runner);
  }
  if (fresh || turn_.size() <= tiles_in_long_turn) return;
  std::ranges::nth_element(turn_, turn_.begin() + tiles_in_long_turn, {},
                           [](const Runner* runner) { return std::pair(runner->clock, runner->tile); });
  turn_.resize(tiles_in_long_turn);
}

void Chip::compute(Cycles deadline) {
  scrub();
  if (health.has_hung_tiles()) check_for_hung_tiles();
  const bool fresh = std::exchange(fresh_, false);
  const int64_t budget = fresh ? std::min(chip_budget / active_, long_turn) : long_turn;
  choose_turn(fresh);

  // A tile without DMI is reached by transactions, which only this thread may make.
  std::vector<Runner*> indirect;
  for (Runner* runner : turn_) {
    if (fabric.all_direct()) break;
    if (!fabric.direct(runner->tile)) indirect.push_back(runner);
  }
  for (Runner* runner : indirect) guarded(*runner, [&] { resume(*runner); });
  const auto advance = [&](size_t index, size_t end, MessageArena::Cursor& cursor) {
    Runner& runner = *turn_[index];
    if (index + 1 < end) {
      prefetch(&core(turn_[index + 1]->tile), sizeof(TileCore));
      fabric.warm(turn_[index + 1]->tile);
    }
    guarded(runner, [&] {
      resume(runner);
      execute(runner, budget, deadline);
      if (fabric.direct(runner.tile)) collect(runner, cursor);
    });
  };
  const auto advance_all = [&](const tbb::blocked_range<size_t>& range) {
    MessageArena::Cursor cursor;
    for (size_t index = range.begin(); index < range.end(); ++index) advance(index, range.end(), cursor);
  };
  const tbb::blocked_range<size_t> all(0, turn_.size());
  if (turn_.size() < (fresh ? min_parallel_tiles : 2)) {
    advance_all(all);
  } else {
    tbb::parallel_for(all, advance_all);
  }
  MessageArena::Cursor cursor;
  for (Runner* runner : indirect) guarded(*runner, [&] { collect(*runner, cursor); });
  take_stock();
}

void Chip::take_stock() {
  Cycles slowest = no_deadline;
  bool console_full = false;
  size_t exited = 0;
  std::array<const Runner*, tile_sets> lasts{};
  const auto fault_time = [&](const Runner& runner) { return runner.fault ? core(runner.tile).clock() : no_deadline; };
  for (Runner& runner : runners_) {
    // Another tile's fault may have come sooner.
    if (runner.fault) throw Trap(*std::ranges::min_element(runners_, {}, fault_time)->fault);
    counters_.instructions += std::exchange(runner.retired, 0);
    if (environment_.tracing) {
      std::vector<TraceRecord>& vertices = core(runner.tile).trace();
      trace_.insert(trace_.end(), vertices.begin(), vertices.end());
      vertices.clear();
    }
    if (runner.running()) slowest = std::min(slowest, runner.clock);
    console_full |= runner.stop == Stop::console_full;
    if (runner.stop == Stop::exited && exited++ == 0) witness_ = runner.tile;
    const Runner*& last = lasts[runner.set];
    if (last == nullptr || runner.clock > last->clock) last = &runner;
  }
  if (slowest != no_deadline) {
    phase_ = console_full ? Phase::console_full : Phase::computing;
    now_ = slowest;
    return;
  }
  // The last tile to stop is on the critical path.
  for (const Runner* last : lasts) {
    if (last != nullptr) timelines_.advance(last->set, last->began, last->clock);
  }
  if (const Runner* last = lasts[0]) record(TraceRecord::Kind::arrival, last->tile, last->began, last->clock);
  if (exited == active_) {
    phase_ = Phase::halted;
    now_ = timelines_.finish();
  } else if (exited > 0) {
    throw Trap(witness().locate({FaultCause::sync_deadlock, active_ - exited}));
  } else {
    arrive();
  }
}

void Chip::arrive() {
  std::vector<SyncArrival> arrivals;
  arrivals.reserve(runners_.size());
  participants_.clear();
  zone_ = isa::Zone::chip;
  for (const Runner& runner : runners_) {
    arrivals.push_back({runner.tile, runner.request.syncs_to_skip, runner.clock, runner.set});
    sets_[runner.tile.value] = runner.set;
    if (runner.stop != Stop::sync) continue;
    if (participants_.empty()) {
      zone_ = runner.request.zone;
      group_ = runner.request.group;
      witness_ = runner.tile;
    } else if (runner.request.zone != zone_ || runner.request.group != group_) {
      throw Trap(core(runner.tile).locate({FaultCause::sync_deadlock, participants_.size()}));
    }
    participants_.push_back({runner.tile, runner.list_hash});
  }

  SyncController::SyncRelease release{};
  tlm_write(sync_socket_[0], SyncController::arrival_port, std::as_bytes(std::span(arrivals)));
  tlm_read(sync_socket_[0], SyncController::release_port, storage_of(release));
  released_.resize(release.tiles);
  tlm_read(sync_socket_[0], SyncController::released_port, std::as_writable_bytes(std::span(released_)));
  timelines_.meet(release.sets, release.time);
  if (timelines_.met(0)) record(TraceRecord::Kind::sync, {}, release.time, release.time);
  ++counters_.syncs;
  now_ = release.time;
  phase_ = Phase::at_sync;
}

void Chip::delay_release(Cycles time, const RunCounters& path) {
  now_ = time;
  timelines_.delay(time, path);
}

template <typename Action>
auto Chip::located(Action action) {
  try {
    return action();
  } catch (const Trap& trap) {
    throw Trap(core(trap.fault.tile).locate(trap.fault));
  }
}

void Chip::scrub() {
  located([&] { health.scrub(active_); });
}

void Chip::check_for_hung_tiles() {
  for (const Runner& runner : runners_) {
    if (!runner.running() || !health.is_hung(runner.tile)) continue;
    ++health.hangs;
    throw Trap(core(runner.tile).locate({FaultCause::tile_hung}));
  }
}

void Chip::post_link_messages(uint64_t group) {
  located([&] { fabric.post_link_messages(participants_, now_, group); });
}

bool Chip::release(uint64_t group) {
  const ExchangeFabric::Outcome outcome = located([&] { return fabric.exchange(participants_, now_, group); });
  if (outcome.blocked) return false;
  timelines_.note_exchange(outcome.used_host);
  record_release(outcome.used_host);
  counters_.exchange_bytes += outcome.received_bytes;
  fresh_ = true;
  runners_.clear();
  auto participant = participants_.begin();
  for (const TileId tile : released_) {
    const bool took_part = participant != participants_.end() && participant->tile == tile;
    runners_.push_back({tile, took_part ? participant++->end : timelines_.now(sets_[tile.value])});
  }
  phase_ = Phase::computing;
  return true;
}

}  // namespace ipusim::sim
