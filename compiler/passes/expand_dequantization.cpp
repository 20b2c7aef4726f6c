#include <map>

#include "compiler/graph/coding.hpp"
#include "compiler/graph/rewriter.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/passes/node_patterns.hpp"
#include "compiler/passes/passes.hpp"

namespace ipusim::compiler {
namespace {

/// The codes of packed bytes, as int8 along a new last axis of 2.
Tensor unpacked(Tensor bytes) {
  constexpr int32_t code_bits = 4;
  const auto shifts = std::to_array<int64_t>({code_bits, 0});
  const Tensor to_top = bytes.graph().constant(HostTensor::from_integers({DataType::int8, {2}}, shifts));
  const Tensor raised = apply(ScalarOp::shift_left, {unsqueeze(cast(bytes, DataType::int8), {-1}), to_top});
  return apply(ScalarOp::shift_right, {raised, code_bits});
}

/// The work has axes for the groups, for the bytes of a group and for the codes of a byte, so that every operand is a
/// plain broadcast. Where the groups do not divide the axis, the scales and zero points are fetched for each number.
Tensor expanded(const Dequantize& op, const Tensors& parts, const TensorType& type) {
  const auto axis = static_cast<int64_t>(op.axis);
  const int64_t extent = type.shape[axis];
  const int64_t in_byte = numbers_served(op.coding, 0);
  const int64_t wanted = op.coding.group == 0 ? extent : op.coding.group;
  const bool divides = extent % wanted == 0 && wanted % in_byte == 0;
  const int64_t group = divides ? wanted : extent;
  const auto with_axes = [&](Tensor x, const Shape& axes) {
    return reshape(x, joined({part_of(type.shape, 0, axis), axes, part_of(type.shape, axis + 1)}));
  };
  const auto parameter = [&](Tensor x) {
    if (!divides) x = with_axes(slice(stretched(x, axis, wanted), axis, 0, extent), {1, extent / in_byte, in_byte});
    return cast(divides ? with_axes(x, {extent / group, 1, 1}) : x, DataType::float32);
  };

  const Tensor stored = with_axes(parts[0], {extent / group, group / in_byte});
  Tensor values = move_axis(op.coding.packed ? unpacked(stored) : unsqueeze(stored, {-1}), -1, axis + 2);
  if (parts.size() > 1) values = cast(values, DataType::float32);
  if (op.coding.shifted) values = values - parameter(parts[1]);
  if (op.coding.scaled) values = values * parameter(parts.back());
  return reshape(cast(values, type.type), type.shape);
}

/// The same for codes that are neither packed nor in groups, in their own shape.
Tensor expanded_in_place(const Dequantize& op, const Tensors& parts, DataType type) {
  // Differences of bytes are exact in any float of 16 bits.
  const bool whole = !op.coding.scaled && !is_float(parts[0].dtype()) && !is_float(parts.back().dtype());
  const DataType wide = whole && size_of(type) > 1 ? type : DataType::float32;
  Tensor values = cast(parts[0], wide);
  if (op.coding.shifted) values = values - cast(parts[1], wide);
  if (op.coding.scaled) values = values * cast(parts.back(), wide);
  return cast(values, type);
}

class Expander {
 public:
  explicit Expander(const Module& module)
      : module_(module), rewriter_(module), unchanging_(unchanging_nodes(module)), waits_(module.nodes.size()) {}

  Module run() {
    for (NodeId id = 0; id < module_.nodes.size(); ++id) {
      const Node& node = module_.nodes[id];
      if (node.as<Dequantize>() != nullptr) {
        waits_[id] = unchanging_[node.inputs[0]];
      } else if (node.as<Strided>() != nullptr) {
        waits_[id] = waits_[node.inputs[0]];
      }
      if (!waits_[id]) rewriter_[id] = rebuilt(node, node.scope);
    }
    return rewriter_.finish();
  }

 private:
  Tensor rebuilt(const Node& node, uint32_t scope) {
    Tensors inputs;
    for (const NodeId input : node.inputs) {
      if (waits_[input] && !made_.contains({input, scope}))
        made_[{input, scope}] = rebuilt(module_.nodes[input], scope);
      inputs.push_back(waits_[input] ? made_.at({input, scope}) : rewriter_[input]);
    }
    const auto* op = node.as<Dequantize>();
    if (op == nullptr) return copy_node(rewriter_.graph(), node, inputs);
    rewriter_.stand_for(node);
    const bool plain = !op->coding.packed && op->coding.group <= 1;
    return plain ? expanded_in_place(*op, inputs, node.type.type) : expanded(*op, inputs, node.type);
  }

  const Module& module_;
  Rewriter rewriter_;
  std::vector<bool> unchanging_;
  /// By node: it is a quantised weight or a view of one, which is made only when something needs it.
  std::vector<bool> waits_;
  /// By such a node and the scope of its user.
  std::map<std::pair<NodeId, uint32_t>, Tensor> made_;
};

}  // namespace

void expand_dequantization(Module& module) {
  if (std::ranges::any_of(module.nodes, [](const Node& node) { return node.as<Dequantize>() != nullptr; }))
    module = Expander(module).run();
}

}  // namespace ipusim::compiler
