#include "compiler/passes/timing_inputs.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/graph/node_queries.hpp"

namespace ipusim::compiler {
namespace {

/// The inputs whose values decide how long the node takes, or where it writes.
std::span<const NodeId> deciding_inputs(const Node& node) {
  const std::span inputs(node.inputs);
  if (node.as<Begin>() != nullptr || node.as<ExitUnless>() != nullptr || node.as<Codelet>() != nullptr) return inputs;
  if (node.as<Scatter>() != nullptr) return inputs.subspan(1, 1);
  return inputs.first(node.as<RemoteStore>() != nullptr ? 1 : 0);
}

bool is_full_run_flag(const Module& module, NodeId id) {
  const auto* read = module.nodes[viewed_by(module, id)].as<Read>();
  return read != nullptr && module.variables[read->variable].name == full_run_flag_name;
}

/// The inputs that a timing-only run needs for the node's value.
std::vector<NodeId> needed_inputs(const Module& module, const Node& node) {
  const auto* reduce = node.as<Reduce>();
  const auto* formula = reduce != nullptr ? &reduce->terms : node.as<Elementwise>();
  if (formula == nullptr || formula->steps.empty()) return node.inputs;

  const auto is_flag = [&](Elementwise::Operand one) {
    return !one.is_step && is_full_run_flag(module, node.inputs[one.index]);
  };
  std::vector<NodeId> inputs;
  std::set<size_t> steps = {formula->steps.size() - 1};
  while (!steps.empty()) {
    const Elementwise::Step& step = formula->steps[steps.extract(std::prev(steps.end())).value()];
    const bool is_masked = step.op == ScalarOp::bit_and && std::ranges::any_of(step.operands, is_flag);
    for (const Elementwise::Operand operand : step.operands) {
      if (is_masked && !is_flag(operand)) continue;
      if (operand.is_step) steps.insert(operand.index);
      if (!operand.is_step) inputs.push_back(node.inputs[operand.index]);
    }
  }
  return inputs;
}

/// With stochastic rounding, any result in a narrow float takes numbers from the tiles' generators.
bool may_round_at_random(const Node& node) { return !node.is_free() && is_narrow_float(node.type.type); }

}  // namespace

TimingInputs timing_inputs(const Module& module) {
  std::multimap<Resource, NodeId> writers;
  std::vector<NodeId> pending, seeders;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    std::ranges::copy(deciding_inputs(node), std::back_inserter(pending));
    if (node.as<Assign>() != nullptr || node.as<RemoteStore>() != nullptr)
      writers.emplace(access_of(node)->resource, id);
    if (node.as<SeedTiles>() != nullptr) seeders.push_back(id);
  }

  TimingInputs result;
  std::vector<bool> is_needed(module.nodes.size());
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (is_needed[id]) continue;
    is_needed[id] = true;
    const Node& node = module.nodes[id];
    std::ranges::copy(needed_inputs(module, node), std::back_inserter(pending));
    if (const auto* constant = node.as<Constant>()) result.sources.insert(constant->source);
    if (const auto* read = node.as<Read>()) result.sources.insert(module.variables[read->variable].source);
    if (const auto access = access_of(node); access && result.resources.insert(access->resource).second) {
      const auto [first, last] = writers.equal_range(access->resource);
      for (auto writer = first; writer != last; ++writer) pending.push_back(writer->second);
    }
    // Every other rounding on the same tiles moves their generators on, so all of those are needed too.
    if (may_round_at_random(node) && !seeders.empty()) {
      std::ranges::copy(std::exchange(seeders, {}), std::back_inserter(pending));
      for (NodeId other = 0; other < module.nodes.size(); ++other) {
        if (!module.nodes[other].is_free()) pending.push_back(other);
      }
    }
  }
  return result;
}

void mark_timing_inputs(const TimingInputs& inputs, Executable& executable) {
  // What the compiler has made up has no source, and is small.
  for (StoredTensor& tensor : executable.tensors)
    tensor.decides_time = tensor.source < 0 || inputs.sources.contains(tensor.source);
  for (uint32_t index = 0; index < executable.streams.size(); ++index)
    executable.streams[index].decides_time = inputs.resources.contains({Resource::Kind::stream, index});
  for (uint32_t index = 0; index < executable.remote_buffers.size(); ++index)
    executable.remote_buffers[index].decides_time = inputs.resources.contains({Resource::Kind::remote_buffer, index});
}

}  // namespace ipusim::compiler
