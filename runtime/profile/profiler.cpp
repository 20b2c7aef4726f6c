#include "runtime/profile/profiler.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "support/bytes.hpp"
#include "support/error.hpp"

namespace ipusim {
namespace {

using Phase = Profile::Phase;

/// A copy, as a file's sections may lie at any address.
template <typename Item>
std::vector<Item> items_of(const Blob& blob) {
  std::vector<Item> items(blob.size() / sizeof(Item));
  copy_bytes(blob.bytes().first(items.size() * sizeof(Item)), std::as_writable_bytes(std::span(items)));
  return items;
}

void require(bool holds) {
  if (!holds) throw InputError("the executable has no map of its steps to profile with; compile the model again");
}

}  // namespace

Profiler::Profiler(const Executable& executable, const Machine& machine)
    : executable_(executable),
      energy_(machine),
      profile_{machine, {}, executable.labels, std::vector<Profile::Chip>(executable.chips)} {
  const StepMap& map = executable.step_map;
  profile_.origins = map.origins;
  profile_.origins.resize(executable.labels.size());
  require(map.marks.size() == executable.tile_images.size() && map.memory.size() == map.marks.size());
  for (const StepInfo& step : items_of<StepInfo>(map.steps)) {
    require(step.chip < executable.chips && step.label < executable.labels.size() &&
            step.kind <= StepInfo::Kind::control);
    profile_.chips[step.chip].steps.push_back({step});
  }
  for (size_t image = 0; image < map.marks.size(); ++image) {
    Profile::Chip& chip = profile_.chips[image / executable.active_tiles()];
    const auto beyond = [&](const auto& item) { return item.step >= chip.steps.size(); };
    chip.tiles.push_back({.code_bytes = map.firmware_bytes + std::ssize(executable.tile_images[image].bytes()),
                          .memory = items_of<MemoryLevel>(map.memory[image])});
    require(!chip.steps.empty() &&
            std::ranges::none_of(marks_.emplace_back(items_of<CommandMark>(map.marks[image])), beyond) &&
            std::ranges::none_of(chip.tiles.back().memory, beyond));
  }
  for (uint32_t chip = executable.chips; chip < executable.total_chips(); ++chip)
    profile_.chips.push_back(Profile::Chip(profile_.chips[chip % executable.chips]));
  states_.assign(profile_.chips.size(), {.tiles = std::vector<TileState>(executable.active_tiles())});
}

void Profiler::add(ChipId chip, std::span<const TraceRecord> records) {
  for (const TraceRecord& record : records) add(chip.value, record);
}

void Profiler::add(uint32_t chip, const TraceRecord& record) {
  ChipState& state = states_.at(chip);
  if (record.kind <= TraceRecord::Kind::release) end_ = std::max(end_, record.end);
  switch (record.kind) {
    case TraceRecord::Kind::vertex_activity:
    case TraceRecord::Kind::chip_activity: return add_activity(chip, record);
    case TraceRecord::Kind::vertex:
    case TraceRecord::Kind::exchange: return add_command(chip, record);
    case TraceRecord::Kind::arrival: return arrive(chip, record);
    case TraceRecord::Kind::sync: state.sync_end = record.end; return;
    case TraceRecord::Kind::release: break;
  }
  if (!state.now) state.now = start_ = record.end;
  spend(chip, record.end, Phase::sync, state.latest_exchange);
  state.exchange = state.latest_exchange;
  if (state.exchanging.begin < record.end) state.exchanging = {record.end, record.end, state.exchange};
  state.with_host = record.address.value != 0;
}

const CommandMark* Profiler::TileState::follow(std::span<const CommandMark> marks, uint32_t word) {
  if (next_mark >= marks.size() || marks[next_mark].word != word) {
    const auto found = std::ranges::lower_bound(marks, word, {}, &CommandMark::word);
    if (found == marks.end() || found->word != word) return nullptr;
    next_mark = found - marks.begin();
  }
  const size_t first = next_mark;
  while (next_mark < marks.size() && marks[next_mark].word == word) ++next_mark;
  if (next_mark == first + 1) return latest = &marks[first];
  uint32_t& call = calls[first];
  return latest = &marks[first + std::exchange(call, (call + 1) % (next_mark - first))];
}

void Profiler::add_command(uint32_t chip, const TraceRecord& record) {
  ChipState& state = states_[chip];
  TileState& tile = state.tiles.at(record.tile);
  const std::vector<CommandMark>& marks = marks_[chip % executable_.chips * state.tiles.size() + record.tile];
  const uint32_t word = (record.address.value - executable_.image_address.value) / 4;
  const bool marked = tile.follow(marks, word) != nullptr;
  state.vertex.reset();
  // A tile's further vertices and pieces in a step have no mark of their own. The host's own sync has no list.
  if (!marked && (record.kind == TraceRecord::Kind::exchange || tile.latest == nullptr)) return;

  const CommandMark& mark = *tile.latest;
  Profile::Chip& totals = profile_.chips[chip];
  Profile::Tile& spent = totals.tiles[record.tile];
  if (marked) ++totals.steps[mark.step].executions;
  if (record.kind == TraceRecord::Kind::exchange) {
    spent.exchange += (record.end - record.begin).value;
    spent.received_bytes += mark.received_bytes;
    state.latest_exchange = mark.step;
    const bool is_same = state.exchanging.begin == record.begin;
    state.exchanging = {record.begin, is_same ? std::max(state.exchanging.end, record.end) : record.end, mark.step};
    return;
  }
  state.vertex = {record.begin, record.end, mark.step};
  spent.compute += (record.end - record.begin).value;
  if (!tile.stretches.empty() && tile.stretches.back().end <= state.now.value_or(start_)) tile.stretches.clear();
  tile.stretches.push_back({record.end, mark.step});
  if (record.end > state.last_vertex.end) state.last_vertex = tile.stretches.back();
}

/// The supervisor's own instructions count for the vertex that they lead to, or else for the step before.
void Profiler::arrive(uint32_t chip, const TraceRecord& record) {
  ChipState& state = states_[chip];
  spend(chip, record.begin, state.with_host ? Phase::host : Phase::exchange, state.exchange);
  uint32_t step = state.exchange;
  for (const Stretch& stretch : state.tiles.at(record.tile).stretches) {
    if (stretch.end > record.begin) spend(chip, stretch.end, Phase::compute, step = stretch.step);
  }
  spend(chip, record.end, Phase::compute, step);
  state.with_host = false;
}

void Profiler::spend(uint32_t chip, Cycles until, Phase phase, uint32_t step) {
  const Cycles now = states_[chip].now.value_or(start_);
  if (until <= now) return;
  states_[chip].now = until;
  Profile::Chip& totals = profile_.chips[chip];
  const int64_t cycles = (until - now).value;
  totals.steps[step].cycles[static_cast<size_t>(phase)] += cycles;

  std::vector<Profile::Interval>& timeline = totals.timeline;
  if (!totals.timeline_complete) return;
  if (!timeline.empty() && timeline.back().phase == phase && timeline.back().step == step) {
    timeline.back().cycles += cycles;
  } else if ((totals.timeline_complete = timeline.size() < Profile::max_intervals)) {
    timeline.push_back({(now - start_).value, cycles, phase, step});
  }
}

/// What a chip has done outside its vertices, which is the exchange and the supervisors' instructions, counts for the
/// exchange before it.
void Profiler::add_activity(uint32_t chip, const TraceRecord& record) {
  ChipState& state = states_[chip];
  const bool is_of_vertex = record.kind == TraceRecord::Kind::vertex_activity;
  profile_.has_activity = true;
  if (is_of_vertex && !state.vertex) return;
  const Span& span = is_of_vertex ? state.vertex.value() : state.exchanging;
  Profile::Chip& totals = profile_.chips[chip];
  double joules = 0;
  record.for_each_amount([&](Count count, int64_t amount) {
    if (is_of_vertex) {
      state.of_vertices[count] += amount;
    } else {
      amount -= std::exchange(state.of_vertices[count], 0);
    }
    totals.steps[span.step].activity[count] += amount;
    joules += energy_.joules(count, amount);
  });
  totals.power.add((span.begin - start_).value, (span.end - start_).value, joules);
}

void Profiler::add_idle_time() {
  const int64_t cycles = profile_.counters.total().value;
  for (Profile::Chip& chip : profile_.chips) {
    if (!profile_.has_activity) break;
    for (Profile::Step& step : chip.steps)
      step.activity[Count::chip_cycles] = std::accumulate(step.cycles.begin(), step.cycles.end(), int64_t{0});
    chip.power.add(0, cycles, energy_.joules(Count::chip_cycles, cycles));
  }
}

Profile Profiler::finish(const RunCounters& counters) {
  // Chips wait for the last of them, and then for the link to deliver their output.
  const Cycles last_sync = std::ranges::max_element(states_, {}, &ChipState::sync_end)->sync_end;
  for (uint32_t chip = 0; chip < states_.size(); ++chip) {
    const auto ending = static_cast<uint32_t>(profile_.chips[chip].steps.size() - 1);
    spend(chip, last_sync, Phase::sync, ending);
    spend(chip, start_ + counters.total(), Phase::host, states_[chip].exchange);
  }
  profile_.counters = counters;
  add_idle_time();
  return std::move(profile_);
}

Profile Profiler::finish_early() {
  for (uint32_t chip = 0; chip < states_.size(); ++chip) {
    const ChipState& state = states_[chip];
    spend(chip, state.last_vertex.end, Phase::compute, state.last_vertex.step);
    spend(chip, end_, Phase::sync, state.latest_exchange);
  }
  const auto sum = [&](Phase phase) {
    Cycles cycles;
    for (const Profile::Step& step : profile_.chips[0].steps) cycles += Cycles{step.cycles[static_cast<size_t>(phase)]};
    return cycles;
  };
  profile_.counters = {sum(Phase::compute), sum(Phase::exchange), sum(Phase::sync), sum(Phase::host)};
  add_idle_time();
  RunCounters& counters = profile_.counters;
  for (const Profile::Chip& chip : profile_.chips) {
    Activity own;
    for (const Profile::Step& step : chip.steps) own += step.activity;
    counters.activity += own;
    counters.chip_picojoules =
        std::max<int64_t>(counters.chip_picojoules, std::llround(1e12 * energy_.of(own).total()));
  }
  return std::move(profile_);
}

}  // namespace ipusim
