#include "compiler/lower/program_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace ipusim::compiler {

ProgramBuilder::ProgramBuilder(const Machine& machine, int64_t persistent_bytes, bool frugal)
    : machine_(machine), frugal_(frugal), persistent_bytes_(machine.chip.tiles) {
  const int64_t average = persistent_bytes / machine.chip.tiles;
  const int64_t spare = std::max<int64_t>(machine.tile.memory - average, 0);
  fair_share_ = average + (frugal ? 0 : spare / 8);
  working_bytes_ = spare / (frugal ? 8 : 3);
  join_limit_ = frugal ? 0 : spare / 16;
}

LabelId ProgramBuilder::add_label(const std::string& text) {
  if (program_.labels.back() != text) program_.labels.push_back(text);
  return static_cast<LabelId>(program_.labels.size() - 1);
}

BufferId ProgramBuilder::add_buffer(const Buffer& buffer) {
  hopeless_ |= buffer.bytes > machine_.tile.memory;
  program_.tiles = std::max(program_.tiles, buffer.tile.value + 1);
  program_.buffers.push_back(buffer);
  return static_cast<BufferId>(program_.buffers.size() - 1);
}

BufferId ProgramBuilder::persistent_buffer(TileId tile, int64_t bytes, LabelId label) {
  if (!is_io_tile(tile)) persistent_bytes_[tile.value] += bytes;
  return add_buffer({tile, label, bytes, true});
}

TileId ProgramBuilder::home_for(std::span<const TileId> users, int64_t bytes) const {
  // What lasts is never put on an I/O tile.
  const auto held_by = [&](TileId tile) { return is_io_tile(tile) ? max_elements : persistent_bytes_[tile.value]; };
  const TileId user = *std::ranges::min_element(users, {}, held_by);
  const int64_t held = held_by(user);
  if (held == 0 || held + bytes <= fair_share_) return user;
  const auto least = std::ranges::min_element(persistent_bytes_);
  return *least + bytes / 2 < held ? TileId{least - persistent_bytes_.begin()} : user;
}

Layout ProgramBuilder::deal(Layout layout) {
  if (!frugal_) return layout;
  for (TileId& tile : layout.tiles) tile = TileId{(tile.value + next_dealt_) % machine_.chip.tiles};
  next_dealt_ = (next_dealt_ + layout.cells()) % machine_.chip.tiles;
  return layout;
}

BufferId ProgramBuilder::literal(TileId tile, uint32_t bits) {
  if (const auto known = literals_.find({tile, bits}); known != literals_.end()) return known->second;
  const auto [entry, fresh] = literal_tensors_.emplace(bits, program_.tensors.size());
  if (fresh) {
    const HostTensor value({DataType::int32, {}}, Blob::owning(std::vector{bits}));
    program_.tensors.push_back({{fmt::format("literal {:#x}", bits), value}});
  }
  const BufferId buffer = persistent_buffer(tile, sizeof(bits), label_);
  TensorBuffers& tensor = program_.tensors[entry->second];
  tensor.tensor.placement.pieces.push_back({tile, {}, 0, {}});
  tensor.buffers.push_back(buffer);
  return literals_[{tile, bits}] = buffer;
}

ReplicaWord ProgramBuilder::replica_word(std::vector<uint32_t> values) {
  const auto [entry, fresh] = replica_words_.try_emplace(std::move(values), program_.replica_words.size());
  if (fresh) program_.replica_words.push_back(entry->first);
  return entry->second;
}

void ProgramBuilder::queue(Multicast multicast, StepIndex ready) {
  queued_.push_back(std::move(multicast));
  queued_ready_ = std::max(queued_ready_, ready);
}

StepIndex ProgramBuilder::flush(bool overwrites) {
  const StepIndex used = std::exchange(used_ready_, before_all_steps);
  if (queued_.empty()) return used;
  std::vector<int64_t> received(program_.tiles);
  // An exchange with I/O tiles stays on its own, so that neither set of tiles waits for the other before it must.
  bool reaches_io_tiles = false;
  for (const Multicast& multicast : queued_) {
    if (program_.tiles > machine_.chip.tiles) {
      const auto is_io = [&](BufferId buffer) { return is_io_tile(program_.tile_of(buffer)); };
      reaches_io_tiles |= std::ranges::any_of(multicast.receivers, is_io) ||
                          std::ranges::any_of(multicast.messages, is_io, &Multicast::Message::source);
    }
    for (const BufferId receiver : multicast.receivers)
      received[program_.tile_of(receiver).value] += program_.buffers[receiver].bytes;
  }
  joined_bytes_ += std::ranges::max(received);
  const bool joins = open_exchange_ && !reaches_io_tiles && queued_ready_ < *open_exchange_ &&
                     joined_bytes_ <= join_limit_ && (!overwrites || *open_exchange_ == last_step());
  if (!joins) {
    open_exchange_ = add_step(Exchange{});
    joined_bytes_ = 0;
  }
  const StepIndex step = open_exchange_.value();
  std::ranges::move(queued_, std::back_inserter(std::get<Exchange>(program_.steps[step].action).multicasts));
  queued_.clear();
  if (reaches_io_tiles) open_exchange_.reset();
  queued_ready_ = before_all_steps;
  return std::max(step, used);
}

StepIndex ProgramBuilder::compute(std::vector<Vertex> vertices, int64_t flops) {
  flush();
  return add_step(ComputeSet{std::move(vertices), flops});
}

bool ProgramBuilder::release(std::vector<ExternalTransfer>& transfers) {
  std::ranges::move(transfers, std::back_inserter(held_));
  if (!holding_) transfers = std::exchange(held_, {});
  return !holding_;
}

StepIndex ProgramBuilder::transfer(std::vector<ExternalTransfer> transfers) {
  const bool alone = held_.empty();
  if (!release(transfers)) return before_all_steps;
  const StepIndex ready = flush();
  auto* previous = alone && ready < last_step() ? std::get_if<Exchange>(&program_.steps.back().action) : nullptr;
  const isa::Descriptor& first = transfers.front().descriptor;
  const auto compatible = [&](const ExternalTransfer& other) {
    return other.descriptor.kind == first.kind && other.descriptor.peer != first.peer &&
           is_io_tile(program_.tile_of(other.buffer)) == is_io_tile(program_.tile_of(transfers.front().buffer));
  };
  if (previous == nullptr || previous->external.empty() || !std::ranges::all_of(previous->external, compatible)) {
    return add_step(Exchange{{}, std::move(transfers)});
  }
  std::ranges::move(transfers, std::back_inserter(previous->external));
  return last_step();
}

StepIndex ProgramBuilder::link(std::vector<ExternalTransfer> transfers, std::array<ReplicaWord, 2> group) {
  if (!release(transfers)) return before_all_steps;
  flush();
  return add_step(Exchange{{}, std::move(transfers), group});
}

StepIndex ProgramBuilder::control(Control control) {
  flush();
  open_exchange_.reset();
  return add_step(std::move(control));
}

StepIndex ProgramBuilder::add_step(decltype(Step::action) action) {
  program_.steps.push_back({label_, std::move(action)});
  return last_step();
}

}  // namespace ipusim::compiler
