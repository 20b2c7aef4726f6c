#include "compiler/graph/rewriter.hpp"
#include "compiler/passes/node_patterns.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// Has element-wise operations and reductions read narrow floats themselves, in place of their float32 copies.
void read_narrow_operands(Module& module) {
  Rewriter rewriter(module);
  // By node: a narrow tensor with the same values, if there is one.
  Tensors narrow(module.nodes.size());
  for (NodeId id = 0; id < module.nodes.size(); ++id) {
    const Node& node = module.nodes[id];
    Tensors inputs = rewriter.inputs(node);
    if (node.as<Elementwise>() != nullptr || node.as<Reduce>() != nullptr) {
      for (size_t index = 0; index < inputs.size(); ++index) {
        if (const Tensor same = narrow[node.inputs[index]]) inputs[index] = same;
      }
    }
    rewriter[id] = copy_node(rewriter.graph(), node, inputs);
    if (is_widening(module, node) && !node.directives.sealed && !node.directives.io_tiles) {
      if (inputs[0].node().known || inputs[0].node().chip() == node.chip()) narrow[id] = inputs[0];
    } else if (node.as<Strided>() != nullptr && narrow[node.inputs[0]]) {
      Node view = node;
      view.type.type = narrow[node.inputs[0]].dtype();
      narrow[id] = copy_node(rewriter.graph(), view, {narrow[node.inputs[0]]});
    }
  }
  module = rewriter.finish();
}

/// Has a float32 operation round its own result, if a conversion to a narrow float is its only user.
void absorb_into_rounding(Node& node, const Node& producer) {
  const Elementwise::Step* step = only_step(producer);
  if (step == nullptr || !step->floats || step->type != DataType::float32) return;
  Elementwise formula{{*step}};
  formula.steps[0].type = node.type.type;
  formula.steps[0].saturates = only_step(node)->saturates;
  node.op = std::move(formula);
  node.inputs = producer.inputs;
}

/// Makes a multiply-add of a sum and the product that is its operand `index`.
void absorb_into_sum(Node& node, size_t index, const Node& product) {
  Elementwise::Step& step = std::get<Elementwise>(node.op).steps[0];
  step.op = ScalarOp::fma;
  step.operands.push_back({false, 2});
  node.inputs = {product.inputs[0], product.inputs[1], node.inputs[1 - index]};
}

}  // namespace

void mix_precisions(Module& module) {
  read_narrow_operands(module);
  remove_dead_nodes(module);
  const std::vector<uint32_t> uses = use_counts(module);
  // Formulas in float32 may rely on each step's rounding, so only those that end in a narrow float are changed.
  for (Node& node : module.nodes) {
    if (!is_narrow_float(node.type.type)) continue;
    const auto only_feeds = [&](size_t index) {
      return uses[node.inputs[index]] == 1 && may_absorb(node, module.nodes[node.inputs[index]]);
    };
    if (is_float_step(node, ScalarOp::cast) && only_feeds(0)) absorb_into_rounding(node, module.nodes[node.inputs[0]]);
    for (size_t index = 0; index < 2 && is_float_step(node, ScalarOp::add); ++index) {
      const Node& operand = module.nodes[node.inputs[index]];
      if (is_float_step(operand, ScalarOp::mul) && only_feeds(index)) absorb_into_sum(node, index, operand);
    }
  }
}

}  // namespace ipusim::compiler
