#include "compiler/tile/step_map.hpp"

#include <algorithm>
#include <utility>

#include "compiler/threads/parallel.hpp"

namespace ipusim::compiler {

StepMapWriter::StepMapWriter(const TileProgram& program, uint32_t chip)
    : program_(program), chip_(chip), marks_(program.tiles), received_(program.tiles), last_marked_(program.tiles) {
  std::vector<uint32_t> open;
  for (uint32_t step = 0; step < program.steps.size(); ++step) {
    const auto* control = std::get_if<Control>(&program.steps[step].action);
    if (control != nullptr && control->opens()) open.push_back(step);
    if (control == nullptr || control->kind != Control::Kind::end) continue;
    const Step& opening = program.steps[open.back()];
    const auto& scope = std::get<Control>(opening.action);
    if (scope.kind == Control::Kind::function && opening.call_labels != 0) layers_[scope.number] = {open.back(), step};
    open.pop_back();
  }
  number_steps();
}

void StepMapWriter::number_steps() {
  uint32_t count = 0;
  for (const Step& step : program_.steps) {
    Entries& entries = entries_.emplace_back(Entries{count, count});
    const auto* control = std::get_if<Control>(&step.action);
    const bool invokes = control != nullptr && control->kind == Control::Kind::invoke;
    if (const auto called = invokes ? layers_.find(control->number) : layers_.end(); called != layers_.end()) {
      Layer& layer = called->second;
      const uint32_t definition = entries_[layer.begin].first;
      if (layer.distances.empty()) entries.first = definition;
      if (!layer.distances.empty()) entries.last += layer.end - layer.begin + 1;
      layer.distances.push_back(entries.first - definition);
    }
    count = entries.last + 1;
  }
  steps_.resize(count);
  for (const auto& [number, layer] : layers_) {
    for (uint32_t step = layer.begin; step <= layer.end; ++step) entries_[step].layer = &layer;
  }
}

void StepMapWriter::begin(const Step& step) {
  StepInfo& info = steps_[entries_[steps_begun_++].last] = {StepInfo::Kind::control, chip_, step.label};
  if (const auto* exchange = std::get_if<Exchange>(&step.action)) count(*exchange, info);
  if (const auto* set = std::get_if<ComputeSet>(&step.action)) {
    info.kind = StepInfo::Kind::compute;
    info.flops = set->flops;
  }
}

void StepMapWriter::count(const Exchange& exchange, StepInfo& info) {
  info.kind = exchange.group              ? StepInfo::Kind::link
              : exchange.external.empty() ? StepInfo::Kind::exchange
                                          : StepInfo::Kind::host;
  for (const Multicast& multicast : exchange.multicasts) {
    int64_t bytes = 0;
    for (const Multicast::Message& message : multicast.messages) bytes += message.to.bytes();
    for (const BufferId receiver : multicast.receivers) received_[program_.tile_of(receiver).value] += bytes;
    info.exchange_bytes += bytes * std::ssize(multicast.receivers);
  }
  for (const ExternalTransfer& transfer : exchange.external) {
    const isa::Descriptor& descriptor = transfer.descriptor;
    if (isa::is_link(descriptor.kind) && !isa::writes_tile(descriptor.kind))
      info.link_bytes += descriptor.pattern.bytes();
    if (isa::writes_tile(descriptor.kind))
      received_[program_.tile_of(transfer.buffer).value] += descriptor.pattern.bytes();
  }
}

void StepMapWriter::mark(TileId tile, uint32_t word) {
  const Entries& entries = entries_[steps_begun_ - 1];
  // Only the first of a tile's vertices in a step is marked.
  if (std::exchange(last_marked_[tile.value], steps_begun_) == steps_begun_) return;
  const uint32_t received = std::exchange(received_[tile.value], 0);
  ++steps_[entries.last].commands;
  if (entries.layer == nullptr) return marks_[tile.value].push_back({word, entries.last, received});
  for (const uint32_t distance : entries.layer->distances)
    marks_[tile.value].push_back({word, entries.last + distance, received});
}

void StepMapWriter::copy_for_calls(const Layer& layer) {
  for (uint32_t step = layer.begin; step <= layer.end; ++step) {
    const uint32_t first = entries_[step].last;
    const LabelId labels = program_.steps[step].call_labels;
    for (uint32_t call = 1; call < layer.distances.size(); ++call) {
      StepInfo& info = steps_[first + layer.distances[call]] = steps_[first];
      if (labels != 0) info.label = labels + call;
    }
  }
}

std::vector<MemoryLevel> StepMapWriter::levels(const Allocation& allocation, TileId tile) const {
  if (steps_.empty()) return {};
  std::vector<int64_t> changes(steps_.size() + 1);
  for (const BufferId buffer : allocation.buffers_of(tile)) {
    const Life& life = allocation.life(buffer);
    const Entries& first = entries_[life.first];
    const uint32_t end = life.last < entries_.size() ? entries_[life.last].last + 1 : steps_.size();
    const auto add = [&](uint32_t distance) {
      changes[first.first + distance] += program_.buffers[buffer].bytes;
      changes[end + distance] -= program_.buffers[buffer].bytes;
    };
    if (life.function != Life::outside && first.layer != nullptr) {
      std::ranges::for_each(first.layer->distances, add);
    } else {
      add(0);
    }
  }
  std::vector<MemoryLevel> levels;
  levels.reserve(std::ranges::count_if(changes, [](int64_t change) { return change != 0; }));
  int64_t bytes = 0;
  for (uint32_t step = 0; step < steps_.size(); ++step) {
    if (changes[step] != 0) levels.push_back({step, static_cast<uint32_t>(bytes += changes[step])});
  }
  return levels;
}

void StepMapWriter::finish(const Allocation& allocation, StepMap& map) {
  for (const auto& [number, layer] : layers_) copy_for_calls(layer);
  std::vector<std::byte> steps(map.steps.bytes().begin(), map.steps.bytes().end());
  const auto own = std::as_bytes(std::span(steps_));
  steps.insert(steps.end(), own.begin(), own.end());
  map.steps = Blob::owning(std::move(steps));

  const size_t first = map.memory.size();
  map.memory.resize(first + program_.tiles);
  parallel_for(program_.tiles,
               [&](uint32_t tile) { map.memory[first + tile] = Blob::owning(levels(allocation, TileId{tile})); });
  for (std::vector<CommandMark>& marks : marks_) map.marks.push_back(Blob::owning(std::move(marks)));
}

}  // namespace ipusim::compiler
