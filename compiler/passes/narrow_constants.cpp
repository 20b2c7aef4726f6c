#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "compiler/passes/passes.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// Whether a node only compares, picks or moves its operands, so that any extreme value serves as well as another.
bool only_orders(const Node& node) {
  const auto orders = [](ScalarOp op) {
    return op == ScalarOp::cast || op == ScalarOp::min || op == ScalarOp::max ||
           (op >= ScalarOp::select && op <= ScalarOp::less_equal);
  };
  if (const auto* formula = node.as<Elementwise>())
    return std::ranges::all_of(formula->steps, orders, &Elementwise::Step::op);
  if (const auto* reduce = node.as<Reduce>()) return orders(reduce->op);
  const auto* scatter = node.as<Scatter>();
  return scatter == nullptr || orders(scatter->op);
}

/// Exporters also write the lower limit as the negative of the upper one.
HostTensor with_narrow_limits(const HostTensor& tensor) {
  constexpr int64_t limit = std::numeric_limits<int64_t>::max();
  std::vector<int64_t> values = tensor.integers();
  for (int64_t& value : values) {
    if (value == limit) value = std::numeric_limits<int32_t>::max();
    if (value <= -limit) value = std::numeric_limits<int32_t>::min();
  }
  return HostTensor::from_integers(tensor.type(), values);
}

}  // namespace

void narrow_constants(Module& module) {
  std::vector<bool> computed_with(module.nodes.size());
  for (auto id = static_cast<NodeId>(module.nodes.size()); id-- > 0;) {
    Node& node = module.nodes[id];
    if (node.is_view() ? computed_with[id] : !only_orders(node)) {
      for (const NodeId input : node.inputs) computed_with[input] = true;
    }
    auto* constant = std::get_if<Constant>(&node.op);
    if (constant == nullptr || constant->value.type().type != DataType::int64) continue;
    constant->value =
        (computed_with[id] || constant->value.is_absent() ? constant->value : with_narrow_limits(constant->value))
            .narrowed_to(node.type, fmt::format("the constant '{}'", node.label));
  }
}

}  // namespace ipusim::compiler
