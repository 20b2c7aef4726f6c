#include <fmt/core.h>

#include "compiler/graph/evaluate.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {

void cut_weights(Module& module, int64_t bytes) {
  std::map<NodeId, int> parts;
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    Node& node = module.nodes[id];
    if (node.as<Strided>() == nullptr || node.type.elements() > Evaluator::max_elements) continue;
    Node& base = module.nodes[node.inputs[0]];
    auto* whole = std::get_if<Constant>(&base.op);
    if (whole == nullptr || base.type.bytes() <= bytes || node.type.elements() >= base.type.elements()) continue;
    whole->folded = true;
    node.label = fmt::format("{}, part {}", base.label, parts[node.inputs[0]]++);
    node.op = Constant{Evaluator(module).value(id), false, true};
    node.inputs.clear();
  }
}

}  // namespace ipusim::compiler
