// How a tile's core compiles its supersteps, and runs the compiled ones.

#include "sim/base/prefetch.hpp"
#include "sim/blocks/activity_trace.hpp"
#include "sim/core/tile_core.hpp"
#include "sim/units/float_traps.hpp"
#include "support/at_exit.hpp"

namespace ipusim::sim {

/// Whatever must see each instruction or may fault by its values rules compiled supersteps out.
bool TileCore::may_use_supersteps() const {
  return !may_step_ && !is_checked_ && !has_datapath_ && !FloatWatch::enabled(float_traps_) && workers_end_ <= clock_;
}

Superstep* TileCore::run_compiled(Cycles deadline) {
  if (memory_.take_code_change()) supersteps_.clear();
  Superstep* const superstep = supersteps_.find(supervisor_, memory_);
  if (superstep == nullptr) return nullptr;
  const Superstep::End& end = superstep->end;
  if (end.cost >= budget_ || end.cycles > deadline - clock_) return nullptr;

  const Superstep::Work work = superstep->run(environment_.machine, supervisor_, memory_, random_);
  if (activity_ != nullptr) {
    for (const Superstep::Amount& amount : work.amounts) (*activity_)[amount.count()] += amount.value();
  }
  if (environment_.tracing != Tracing::off) trace_compiled(work);
  clock_ += end.cycles;
  retired_ += end.retired;
  for (size_t word = 0; word < sync_group_.size(); ++word) {
    if ((end.group_writes >> word & 1) != 0) sync_group_[word] = end.group[word];
  }
  sync_ = end.sync;
  if (sync_.zone == isa::Zone::system) sync_.group = sync_group();
  last_stop_ = end.stop;
  return superstep;
}

void TileCore::trace_compiled(const Superstep::Work& work) {
  uint32_t next = 0;
  for (const Superstep::Vertex& vertex : work.vertices) {
    trace_vertex(clock_ + Cycles{vertex.begin}, clock_ + Cycles{vertex.end}, vertex.argument);
    if (environment_.tracing != Tracing::activity) continue;
    for (ActivityRecords add(trace_, TraceRecord::Kind::vertex_activity, id_); next < vertex.amounts_end; ++next)
      add(work.amounts[next].count(), work.amounts[next].value());
  }
}

Superstep* TileCore::run_and_compile(Cycles deadline, Arena::Cursor& arena) {
  thread_local SuperstepCompiler compiler;
  const Context entry = supervisor_;
  const int64_t budget = budget_, retired = retired_;
  release_ = clock_;
  compiler.begin(supervisor_);
  compiler_ = &compiler;
  const AtExit finish([this] { compiler_ = nullptr; });
  last_stop_ = run_until_stopped(deadline);

  const bool has_list = last_stop_ == Stop::sync && sync_.list_bytes != 0;
  if (has_list && memory_.contains(sync_.list.value, sync_.list_bytes)) {
    const AddressRange list{sync_.list.value, sync_.list.value + sync_.list_bytes};
    memory_.knows(list) ? compiler.note_load(list) : compiler.give_up();
  }
  const bool is_whole = (last_stop_ == Stop::sync || last_stop_ == Stop::skip) && !memory_.has_code_change();
  const Superstep* const compiled = !is_whole ? nullptr
                                              : compiler.finish({.cycles = clock_ - release_,
                                                                 .retired = static_cast<uint32_t>(retired_ - retired),
                                                                 .cost = static_cast<uint32_t>(budget - budget_),
                                                                 .pc = supervisor_.pc,
                                                                 .stop = last_stop_,
                                                                 .group = sync_group_,
                                                                 .sync = sync_},
                                                                supervisor_, memory_);
  if (compiled != nullptr) return supersteps_.add(*compiled, entry, arena);
  supersteps_.close_site();
  return nullptr;
}

void TileCore::warm(Warming stage) const {
  const Superstep* const guess = supersteps_.guess();
  if (guess == nullptr) return;
  if (stage == Warming::superstep) return prefetch(guess, sizeof(Superstep) + 256);
  guess->warm(memory_);
}

}  // namespace ipusim::sim
