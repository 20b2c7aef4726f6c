#include <algorithm>

#include "compiler/graph/evaluate.hpp"
#include "compiler/passes/passes.hpp"
#include "spec/error.hpp"

namespace ipusim::compiler {

void fold_constants(Module& module) {
  constexpr int64_t always_small = 1 << 16;
  // The most elements of any constant behind a node, or of any value on the way.
  std::vector<int64_t> stored(module.nodes.size());
  std::vector<int64_t> widest(module.nodes.size());
  std::vector<bool> used_on_device(module.nodes.size());
  std::vector<bool> weights(module.nodes.size());
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    Node& node = module.nodes[id];
    widest[id] = node.type.elements();
    stored[id] = node.as<Constant>() != nullptr ? widest[id] : 0;
    weights[id] = node.as<Constant>() != nullptr && node.as<Constant>()->weight;
    for (const NodeId input : node.inputs) {
      weights[id] = weights[id] || weights[input];
      stored[id] = std::max(stored[id], stored[input]);
      widest[id] = std::max(widest[id], widest[input]);
      node.known &= module.nodes[input].known;
    }
    const bool computes = !node.is_view() && node.as<Constant>() == nullptr;
    if (computes && widest[id] > std::clamp(stored[id], always_small, Evaluator::max_elements)) node.known = false;
  }

  Evaluator evaluator(module);
  std::vector<bool> folded(module.nodes.size());
  for (auto id = static_cast<NodeId>(module.nodes.size()); id-- > 0;) {
    Node& node = module.nodes[id];
    const bool replaced = node.known && used_on_device[id] && !node.is_view();
    for (const NodeId input : node.inputs) folded[input] = folded[input] || folded[id] || replaced;
    if (!node.known || (node.is_view() && used_on_device[id])) {
      for (const NodeId input : node.inputs) used_on_device[input] = true;
    } else if (used_on_device[id]) {
      try {
        // What follows from a weight is no literal either.
        node.op = Constant{evaluator.value(id), folded[id], weights[id]};
      } catch (const InputError& error) {
        throw InputError("'{}': {}", node.label, error.what());
      }
      node.inputs.clear();
    }
  }
}

}  // namespace ipusim::compiler
