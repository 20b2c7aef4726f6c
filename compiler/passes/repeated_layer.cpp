#include "compiler/passes/repeated_layer.hpp"

#include <algorithm>
#include <unordered_map>

#include "compiler/graph/node_queries.hpp"

namespace ipusim::compiler {
namespace {

/// How the operations of one stretch are connected.
struct Wiring {
  /// For each use of a node, in a fixed order: the position within the stretch of the operation that makes it, or
  /// else the stretch's length plus a number that counts the other nodes as they first appear.
  std::vector<uint32_t> uses;
  /// The weights and the outer values, as they first appear.
  std::vector<NodeId> operands;
  /// The same for the remote buffers. `uses` has an index among these for each transfer.
  std::vector<uint32_t> remote_buffers;
};

/// Tells nodes apart, but for Reads of one weight.
int64_t identity_of(const Module& module, const OperationSequence& sequence, NodeId id) {
  const auto* read = module.nodes[id].as<Read>();
  return read != nullptr && sequence.roles[id] == OperationSequence::Role::weight ? -1 - int64_t{read->variable} : id;
}

Wiring wiring_of(const Module& module, const OperationSequence& sequence, uint32_t start, uint32_t length) {
  using enum OperationSequence::Role;
  Wiring wiring;
  std::unordered_map<int64_t, uint32_t> numbers;
  for (uint32_t position = start; position < start + length; ++position) {
    const Node& node = module.nodes[sequence.operations[position]];
    if (const auto buffer = remote_buffer_of(node)) {
      std::vector<uint32_t>& known = wiring.remote_buffers;
      wiring.uses.push_back(static_cast<uint32_t>(std::ranges::find(known, *buffer) - known.begin()));
      if (wiring.uses.back() == known.size()) known.push_back(*buffer);
    }
    std::vector<NodeId> pending = node.inputs;
    // A weight that is assigned is an operand too.
    if (const auto* assign = node.as<Assign>(); assign != nullptr && sequence.weight_reads.contains(assign->variable))
      pending.push_back(sequence.weight_reads.at(assign->variable));
    while (!pending.empty()) {
      NodeId id = pending.back();
      pending.pop_back();
      id = viewed_by(module, id);
      const OperationSequence::Role role = sequence.roles[id];
      if (role == literal) continue;
      if (role == operation && sequence.positions[id] >= start) {
        wiring.uses.push_back(sequence.positions[id] - start);
        continue;
      }
      const auto [number, fresh] =
          numbers.try_emplace(identity_of(module, sequence, id), static_cast<uint32_t>(length + numbers.size()));
      wiring.uses.push_back(number->second);
      if (!fresh) continue;
      if (role == view) {
        pending.insert(pending.end(), module.nodes[id].inputs.begin(), module.nodes[id].inputs.end());
      } else {
        wiring.operands.push_back(id);
      }
    }
  }
  return wiring;
}

/// Adds the layer's results, and finds those that are an operand of the next call.
void add_results(const OperationSequence& sequence, RepeatedLayer& layer) {
  std::map<uint32_t, size_t> fed_operands;
  for (size_t index = 0; index < layer.operands.size(); ++index) {
    const RepeatedLayer::Operand& operand = layer.operands[index];
    if (operand.passing != RepeatedLayer::Operand::Passing::copied) continue;
    for (size_t call = 1; call < layer.starts.size(); ++call) {
      const uint32_t position = sequence.positions[operand.nodes[call]] - layer.starts[call - 1];
      if (position < layer.length && fed_operands.emplace(position, index).second) break;
    }
  }
  for (uint32_t position = 0; position < layer.length; ++position) {
    const auto is_used_later = [&](uint32_t start) {
      return sequence.last_uses[sequence.operations[start + position]] >= start + layer.length;
    };
    if (std::ranges::none_of(layer.starts, is_used_later)) continue;
    const auto fed = fed_operands.find(position);
    layer.results.push_back({position, fed == fed_operands.end() ? std::nullopt : std::optional(fed->second)});
  }
}

}  // namespace

RepeatedLayer layer_of(const Module& module, const OperationSequence& sequence, const Repeat& repeat) {
  std::map<std::vector<uint32_t>, RepeatedLayer> by_wiring;
  for (const uint32_t start : repeat.starts) {
    Wiring wiring = wiring_of(module, sequence, start, repeat.length);
    RepeatedLayer& layer = by_wiring[std::move(wiring.uses)];
    layer.starts.push_back(start);
    layer.remote_buffers.push_back(std::move(wiring.remote_buffers));
    layer.operands.resize(wiring.operands.size());
    for (size_t index = 0; index < wiring.operands.size(); ++index)
      layer.operands[index].nodes.push_back(wiring.operands[index]);
  }
  RepeatedLayer layer = std::move(
      std::ranges::max_element(by_wiring, {}, [](const auto& entry) { return entry.second.starts.size(); })->second);
  layer.length = repeat.length;
  for (RepeatedLayer::Operand& operand : layer.operands) {
    using enum RepeatedLayer::Operand::Passing;
    const NodeId first = operand.nodes.front();
    const bool is_direct = sequence.roles[first] == OperationSequence::Role::weight ||
                           std::ranges::all_of(operand.nodes, [&](NodeId id) { return id == first; });
    operand.passing = is_direct ? direct : copied;
  }
  add_results(sequence, layer);
  return layer;
}

}  // namespace ipusim::compiler
