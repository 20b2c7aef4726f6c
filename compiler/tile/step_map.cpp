#include "compiler/tile/step_map.hpp"

#include <utility>

#include "compiler/threads/parallel.hpp"

namespace ipusim::compiler {

void StepMapWriter::begin(const Step& step) {
  StepInfo& info = steps_.emplace_back(StepInfo{StepInfo::Kind::control, chip_, step.label});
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
    if (descriptor.kind == isa::DescriptorKind::link_send) info.link_bytes += descriptor.pattern.bytes();
    if (isa::writes_tile(descriptor.kind))
      received_[program_.tile_of(transfer.buffer).value] += descriptor.pattern.bytes();
  }
}

void StepMapWriter::mark(TileId tile, uint32_t word) {
  marks_[tile.value].push_back(
      {word, static_cast<uint32_t>(steps_.size() - 1), std::exchange(received_[tile.value], 0)});
  ++steps_.back().commands;
}

void StepMapWriter::finish(const Allocation& allocation, StepMap& map) {
  std::vector<std::byte> steps(map.steps.bytes().begin(), map.steps.bytes().end());
  const auto own = std::as_bytes(std::span(steps_));
  steps.insert(steps.end(), own.begin(), own.end());
  map.steps = Blob::owning(std::move(steps));

  const size_t first = map.memory.size();
  map.memory.resize(first + program_.tiles);
  parallel_for(program_.tiles,
               [&](uint32_t tile) { map.memory[first + tile] = Blob::owning(allocation.levels(TileId{tile})); });
  for (std::vector<CommandMark>& marks : marks_) map.marks.push_back(Blob::owning(std::move(marks)));
}

}  // namespace ipusim::compiler
