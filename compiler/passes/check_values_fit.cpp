// Lowering takes host time and memory for each piece of each tensor, and a model of a few bytes can describe tensors of
// any size. This lower bound on the memory that they need takes time only for each node.

#include "compiler/passes/check_values_fit.hpp"

#include <algorithm>
#include <map>

#include "spec/isa/vector.hpp"
#include "spec/program_abi.hpp"

namespace ipusim::compiler {
namespace {

/// Below this, lowering is quick, and its error says more: which tile is the fullest, and with what.
constexpr int64_t quickly_lowered_bytes = 64 << 20;

/// A contraction can take its operands in parts, so they may be so many times as large as a chip.
constexpr int64_t most_loads_of_a_chip = 64;

bool repeats_elements(const Node& node) {
  const auto* view = node.as<Strided>();
  for (size_t axis = 0; view != nullptr && axis < view->strides.size(); ++axis) {
    if (view->strides[axis] == 0 && node.type.shape[axis] > 1) return true;
  }
  return false;
}

/// The larger operand of a contraction, without the part of its input that strides step over.
int64_t contracted_bytes(const Module& module, const Node& node) {
  TensorType input = module.nodes[node.inputs[0]].type;
  const TensorType& weights = module.nodes[node.inputs[1]].type;
  for (size_t axis = 2; axis + 1 < input.shape.size(); ++axis) {
    const int64_t kernel = weights.shape[axis - 1];
    if (node.type.shape[axis] < input.shape[axis] / kernel) input.shape[axis] = node.type.shape[axis] * kernel;
  }
  return std::max(input.bytes(), weights.bytes());
}

/// A reduction holds an element once, however many windows or repeats of a view have it.
int64_t folded_bytes(const Module& module, const Node& input) {
  const int64_t all = input.type.bytes();
  if (input.as<Strided>() == nullptr) return all;
  return std::clamp(module.nodes[input.inputs[0]].type.bytes(), all / most_loads_of_a_chip, all);
}

/// What a chip holds while it does one operation. That includes operands which are only views of a small tensor.
int64_t working_bytes(const Module& module, const Node& node) {
  int64_t bytes = node.type.bytes();
  if (node.as<Elementwise>() != nullptr) {
    for (const NodeId input : node.inputs)
      bytes += repeats_elements(module.nodes[input]) ? 0 : module.nodes[input].type.bytes();
  } else if (node.as<Contraction>() != nullptr) {
    bytes = std::max(bytes, contracted_bytes(module, node) / most_loads_of_a_chip);
  } else if (node.as<Gather>() != nullptr || node.as<Sort>() != nullptr) {
    bytes = std::max(bytes, module.nodes[node.inputs[0]].type.bytes());
  } else if (node.as<Reduce>() != nullptr) {
    for (const NodeId input : node.inputs) bytes = std::max(bytes, folded_bytes(module, module.nodes[input]));
  } else if (node.as<HostStore>() != nullptr || node.as<Assign>() != nullptr || node.as<RemoteStore>() != nullptr ||
             node.as<Collective>() != nullptr) {
    bytes = std::max(bytes, module.nodes[node.inputs.back()].type.bytes());
  }
  return bytes;
}

/// For each node, the last one that reads it, directly or through views.
std::vector<NodeId> last_uses(const Module& module) {
  std::vector<NodeId> last(module.nodes.size());
  for (auto id = static_cast<NodeId>(module.nodes.size()); id-- > 0;) {
    const Node& node = module.nodes[id];
    for (const NodeId input : node.inputs) last[input] = std::max(last[input], node.is_view() ? last[id] : id);
  }
  return last;
}

void check(const Node& node, int64_t bytes, int64_t capacity) {
  constexpr int64_t mebibyte = 1 << 20;
  if (bytes <= std::max(capacity, quickly_lowered_bytes)) return;
  throw ValuesTooLarge("the values at step '{}' need at least {} MiB, and all the tiles together have {} MiB of memory",
                       node.label, ceil_div(bytes, mebibyte), capacity / mebibyte);
}

/// A scatter with a long list of indices is done in thousands of parts, each of which is slow to lower, and puts a
/// vertex on its chip's first tile.
void check_scatters(const Module& module, const Machine& machine) {
  constexpr int64_t vertex_bytes = sizeof(abi::IndexedRows) + sizeof(isa::VectorOperation);
  std::map<int32_t, int64_t> bytes_by_chip;
  for (const Node& node : module.nodes) {
    if (node.as<Scatter>() == nullptr) continue;
    int64_t& bytes = bytes_by_chip[node.chip()];
    bytes += vertex_bytes;
    if (bytes >= machine.tile.memory)
      throw ValuesTooLarge("the code of the scatters up to step '{}' fills a tile's memory", node.label);
  }
}

}  // namespace

void check_values_fit(const Module& module, const Machine& machine) {
  check_scatters(module, machine);
  const int64_t chip_bytes = machine.chip.tiles * machine.tile.memory;
  int64_t chips = 1;
  for (const Node& node : module.nodes) chips = std::max<int64_t>(chips, node.chip() + 1);
  const std::vector<NodeId> last = last_uses(module);
  std::vector<int64_t> freed_at(module.nodes.size());
  int64_t live = 0;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    if (node.is_free() || node.as<Read>() != nullptr) continue;
    check(node, working_bytes(module, node), chip_bytes);
    live += node.type.bytes() - freed_at[id];
    check(node, live, chips * chip_bytes);
    if (last[id] > id) {
      freed_at[last[id]] += node.type.bytes();
    } else {
      live -= node.type.bytes();
    }
  }
}

}  // namespace ipusim::compiler
