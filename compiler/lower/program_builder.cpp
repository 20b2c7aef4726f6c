#include "compiler/lower/program_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "compiler/plan/boxes.hpp"

namespace ipusim::compiler {

LabelId ProgramBuilder::add_label(const std::string& text) {
  if (program_.labels.back() != text) program_.labels.push_back(text);
  return static_cast<LabelId>(program_.labels.size() - 1);
}

LabelId ProgramBuilder::append_label(const std::string& text, Origin origin) {
  program_.origins.resize(program_.labels.size());
  program_.origins.push_back(std::move(origin));
  program_.labels.push_back(text);
  return static_cast<LabelId>(program_.labels.size() - 1);
}

void ProgramBuilder::name_after(const Node& node, std::string_view kind) {
  const auto with_kind = [&](const SharedOrigin& given) {
    Origin origin = given ? *given : Origin();
    origin.kind = kind;
    return origin;
  };
  if (!node.call_labels.empty()) {
    label_ = call_labels_ = static_cast<LabelId>(program_.labels.size());
    for (const auto& [text, origin] : node.call_labels) append_label(text, with_kind(origin));
    return;
  }
  call_labels_ = 0;
  Origin origin = with_kind(node.origin);
  const bool is_same =
      label_ < program_.origins.size() && program_.labels[label_] == node.label && program_.origins[label_] == origin;
  if (!is_same) label_ = append_label(node.label, std::move(origin));
}

BufferId ProgramBuilder::add_buffer(const Buffer& buffer) {
  program_.tiles = std::max(program_.tiles, buffer.tile.value + 1);
  program_.buffers.push_back(buffer);
  return static_cast<BufferId>(program_.buffers.size() - 1);
}

BufferId ProgramBuilder::literal(TileId tile, uint32_t bits) {
  if (const auto known = literals_.find({tile, bits}); known != literals_.end()) return known->second;
  constexpr int64_t words = literal_bytes / sizeof(bits);
  const auto [entry, fresh] = literal_tensors_.emplace(bits, program_.tensors.size());
  if (fresh) {
    const HostTensor value({DataType::int32, {words}}, Blob::owning(std::vector<uint32_t>(words, bits)));
    program_.tensors.push_back({{fmt::format("literal {:#x}", bits), value}});
    program_.tensors.back().tensor.placement.strides = {1};
  }
  const BufferId buffer = persistent_buffer(tile, literal_bytes, label_);
  TensorBuffers& tensor = program_.tensors[entry->second];
  tensor.tensor.placement.pieces.push_back({tile, {}, 0, {words}});
  tensor.buffers.push_back(buffer);
  return literals_[{tile, bits}] = buffer;
}

ReplicaWord ProgramBuilder::replica_word(std::vector<uint32_t> values) {
  const auto [entry, fresh] = replica_words_.try_emplace(std::move(values), program_.replica_words.size());
  if (fresh) program_.replica_words.push_back(entry->first);
  return entry->second;
}

void ProgramBuilder::exchange(const Task& task) {
  if (queued_.empty()) return;
  if (!task.joins_exchange || !last_exchange_) {
    last_exchange_ = program_.steps.size();
    exchange_owner_ = {};
    add_step(Exchange{});
  }
  Step& step = program_.steps[last_exchange_.value()];
  int64_t bytes = 0;
  for (const Multicast& multicast : queued_) {
    for (const Multicast::Message& message : multicast.messages)
      bytes += message.to.bytes() * std::ssize(multicast.receivers);
  }
  exchange_owner_.consider({bytes, label_, call_labels_});
  exchange_owner_.name(step);
  std::ranges::move(queued_, std::back_inserter(std::get<Exchange>(step.action).multicasts));
  queued_.clear();
}

void ProgramBuilder::copy(const Task& task) {
  if (queued_.empty() && !task.joins_exchange) last_exchange_.reset();
  exchange(task);
}

std::pair<size_t, size_t> ProgramBuilder::last_multicast() const {
  const size_t step = last_exchange_.value();
  return {step, std::get<Exchange>(program_.steps[step].action).multicasts.size() - 1};
}

void ProgramBuilder::compute(const Task& task, std::vector<Vertex> vertices, int64_t flops) {
  exchange(task);
  add_step(ComputeSet{std::move(vertices), flops});
}

void ProgramBuilder::transfer(const Task& task, std::vector<ExternalTransfer> transfers,
                              std::optional<uint32_t> group) {
  int64_t bytes = 0;
  for (const ExternalTransfer& one : transfers) bytes += one.descriptor.pattern.bytes();
  waiting_owner_.consider({bytes, label_, call_labels_});
  std::ranges::move(transfers, std::back_inserter(waiting_));
  if (task.transfer_step == TransferStep::with_next) return;
  exchange(task);
  // An exchange that `copy` has put off may stand after the previous transfers, and then ours must follow it.
  auto* previous =
      task.transfer_step == TransferStep::own ? nullptr : &std::get<Exchange>(program_.steps.back().action);
  if (previous == nullptr || previous->external.empty()) {
    add_step(Exchange{{}, std::exchange(waiting_, {}), group});
    transfer_owner_ = {};
  } else {
    std::ranges::move(waiting_, std::back_inserter(previous->external));
    waiting_.clear();
  }
  transfer_owner_.consider(std::exchange(waiting_owner_, {}));
  transfer_owner_.name(program_.steps.back());
}

void ProgramBuilder::control(const Task& task, Control control) {
  exchange(task);
  add_step(std::move(control));
}

}  // namespace ipusim::compiler
