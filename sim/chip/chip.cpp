#include "sim/chip/chip.hpp"

#include <algorithm>
#include <utility>

#include "spec/machine/timing.hpp"

namespace ipusim::sim {

Chip::Chip(const sc_core::sc_module_name& name, const Machine& machine, const ChipCommons& commons, ChipId id,
           const TileBinder& bind_tile, const SyncBinder& bind_sync)
    : sc_module(name),
      SystemChip(id),
      fabric("fabric", machine, id, commons.plans, bool(bind_tile)),
      sync_("sync", machine),
      environment_{machine, commons.code, id},
      compute_(tiles_, fabric, commons.superstep_bytes) {
  if (bind_sync) {
    bind_sync(id, sync_client_.socket, sync_.socket);
  } else {
    sync_client_.socket.bind(sync_.socket);
  }
  for (TileId tile; tile.value < machine.chip.tiles; ++tile.value) {
    sync_wires_.push_back(sync_arrival_latency(machine, TilePosition(machine, tile)));
    if (bind_tile) {
      bind_tile(id, tile, fabric, tiles_[tile]);
    } else {
      fabric.tiles.bind(tiles_[tile].sram);
    }
  }
}

void Chip::attach(blocks::Replacements& replacements) {
  sync_.attach(replacements, id());
  for (const TileId tile : replacements.tiles_of(id())) {
    tiles_[tile].attach(replacements, {id(), tile});
    fabric.attach(replacements, tile);
  }
}

void Chip::start(uint32_t tiles, TileAddress entry) {
  progress_.phase = Phase::computing;
  progress_.now = {};
  active_ = tiles;
  fabric.connect(tiles_.cores().first(tiles));
  sync_client_.start(tiles);
  for (Core* tile : tiles_.cores().first(tiles)) tile->start(entry);
  compute_.start(tiles);
  sets_.assign(tiles, 0);
}

void Chip::begin_run(uint32_t host_word, Tracing tracing) {
  environment_.tracing = tracing;
  environment_.host_word = host_word;
  trace.begin_run(tracing);
  counters_ = {};
  timelines_.restart(progress_.now);
}

void Chip::clear() {
  set_checking(nullptr);
  tiles_.clear();
  active_ = 0;
  health.note_cleared();
}

void Chip::set_timing_only(bool timing_only) {
  for (Core* tile : tiles_.cores()) tile->memory().set_timing_only(timing_only);
}

void Chip::set_checking(const Codelets* codelets) {
  for (Core* tile : tiles_.cores()) tile->set_checking(codelets);
}

void Chip::archive(Archive& archive) {
  archive.up_to(progress_.phase, Phase::halted);
  archive.up_to(progress_.zone, isa::Zone::host);
  archive(progress_.group, progress_.now, environment_.host_word, first_stopped_, timelines_, sets_, sync_client_,
          sync_, compute_);
  checkpoint::archive_counters(archive, counters_);
  archive.require(progress_.phase >= Phase::at_sync && first_stopped_.value < active_ && sets_.size() == active_ &&
                  std::ranges::max(sets_) < tile_sets);
}

void Chip::rejoin_sync() {
  if (progress_.phase != Phase::at_sync) return;
  compute_.collect_again();
  fabric.participants.clear();
  progress_.uses_gateway = false;
  for (const Runner& runner : compute_.runners()) {
    if (runner.progress.stop == Stop::sync) take_part(runner);
  }
  fabric.begin();
}

void Chip::take_part(const Runner& runner) {
  fabric.participants.push_back({runner.tile, runner.list.list_hash});
  progress_.uses_gateway |= runner.list.uses_gateway;
}

RunCounters Chip::counters() const {
  const RunCounters& path = timelines_.path();
  RunCounters all{path.compute, path.exchange, path.sync, path.host};
  return all += counters_;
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
  for (const Runner& runner : compute_.runners()) {
    if (!runner.is_running() || !health.is_hung(runner.tile)) continue;
    ++health.hangs;
    throw Trap(core(runner.tile).locate({FaultCause::tile_hung}));
  }
}

void Chip::prepare_turns() {
  scrub();
  if (health.has_hung_tiles()) check_for_hung_tiles();
  compute_.prepare_turns();
}

void Chip::finish_turns() {
  compute_.finish_turns();
  take_stock();
}

void Chip::take_stock() {
  const std::span<Runner> runners = compute_.runners();
  Cycles slowest = no_deadline, busy;
  bool console_full = false;
  size_t exited = 0;
  std::array<const Runner*, tile_sets> last_to_stop{};
  for (Runner& runner : runners) {
    Core::Progress& tile = runner.progress;
    counters_.instructions += std::exchange(tile.retired, 0);
    if (trace.is_on()) trace.take(core(runner.tile).trace());
    if (runner.is_running()) slowest = std::min(slowest, tile.clock);
    busy += tile.clock - runner.began;
    console_full |= tile.stop == Stop::console_full;
    if (tile.stop == Stop::exited && exited++ == 0) first_stopped_ = runner.tile;
    const Runner*& last = last_to_stop[tile.is_io_tile ? 1 : 0];
    if (last == nullptr || tile.clock > last->progress.clock) last = &runner;
  }
  if (slowest != no_deadline) {
    progress_.phase = console_full ? Phase::console_full : Phase::computing;
    progress_.now = slowest;
    return;
  }
  Activity done = compute_.take_activity();
  // The cores report only the cycles of their vertices, and this has their supervisors' too.
  done[Count::tile_cycles] = busy.value;
  counters_.activity += done;
  trace.record_activity(counters_.activity);
  // The last tile of a set to stop is on the set's critical path.
  for (uint32_t set = 0; set < tile_sets; ++set) {
    if (const Runner* last = last_to_stop[set]) timelines_.advance(set, last->began, last->progress.clock);
  }
  if (const Runner* last = last_to_stop[0])
    trace.record(TraceRecord::Kind::arrival, last->tile, last->began, last->progress.clock);
  if (exited == active_) {
    progress_.phase = Phase::halted;
    progress_.now = timelines_.finish();
  } else if (exited > 0) {
    throw Trap(locate({FaultCause::sync_deadlock, active_ - exited}));
  } else {
    arrive();
  }
}

void Chip::arrive() {
  auto& participants = fabric.participants;
  participants.clear();
  progress_.uses_gateway = false;
  sync_client_.begin_sync();
  progress_.zone = isa::Zone::chip;
  for (const Runner& runner : compute_.runners()) {
    const SyncOperands& sync = runner.progress.sync;
    const uint8_t set = sets_[runner.tile.value] = runner.progress.is_io_tile ? 1 : 0;
    sync_client_.add({runner.tile, sync.syncs_to_skip, runner.progress.clock + sync_wires_[runner.tile.value], set});
    if (runner.progress.stop != Stop::sync) continue;
    if (participants.empty()) {
      progress_.zone = sync.zone;
      progress_.group = sync.group;
      first_stopped_ = runner.tile;
    } else if (sync.zone != progress_.zone || sync.group != progress_.group) {
      throw Trap(core(runner.tile).locate({FaultCause::sync_deadlock, participants.size()}));
    }
    take_part(runner);
  }
  fabric.begin();

  const SyncClient::Release release = sync_client_.finish_sync();
  timelines_.meet(release.sets, release.time);
  if (timelines_.met(0)) trace.record(TraceRecord::Kind::sync, {}, release.time, release.time);
  ++counters_.syncs;
  progress_.now = release.time;
  progress_.phase = Phase::at_sync;
}

void Chip::delay_release(Cycles time, const RunCounters& path) {
  progress_.now = time;
  timelines_.delay(time, path);
}

void Chip::post_link_messages(const ChipSet& group) {
  located([&] { fabric.post_link_messages(progress_.now, group); });
}

void Chip::plan_exchange() {
  located([&] { fabric.plan(); });
}

bool Chip::release() {
  const auto outcome = located([&] { return fabric.exchange(progress_.now, progress_.zone == isa::Zone::system); });
  if (outcome.blocked) return false;
  timelines_.note_exchange(outcome.used_host);
  if (trace.is_on()) record_release(outcome.used_host);
  counters_.exchange_bytes += outcome.received_bytes;
  counters_.activity += outcome.activity;

  compute_.begin();
  size_t next = 0;
  for (const TileId tile : sync_client_.released()) {
    if (next < fabric.participants.size() && fabric.participants[next].tile == tile) {
      compute_.add(tile, fabric.end_of(next), fabric.regions_of(next));
      ++next;
    } else {
      compute_.add(tile, timelines_.now(sets_[tile.value]));
    }
  }
  progress_.phase = Phase::computing;
  return true;
}

void Chip::record_release(bool used_host) {
  const Cycles now = progress_.now;
  size_t participant = 0;
  for (const Runner& runner : compute_.runners()) {
    if (runner.progress.stop == Stop::sync)
      trace.record(TraceRecord::Kind::exchange, runner.tile, now, fabric.end_of(participant++),
                   runner.progress.sync.list);
  }
  if (timelines_.met(0)) trace.record(TraceRecord::Kind::release, {}, now, now, TileAddress{used_host});
}

}  // namespace ipusim::sim
