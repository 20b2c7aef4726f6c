#pragma once

#include <map>
#include <unordered_map>

#include "compiler/graph/evaluate.hpp"
#include "compiler/onnx/model.hpp"
#include "compiler/onnx/quantized_operands.hpp"
#include "compiler/onnx/rounded_weights.hpp"
#include "compiler/onnx/value.hpp"

namespace ipusim::compiler {

/// Imports a model of floats in another precision; docs/networks.md has the rules.
///
/// For f16, bf16 and fp8, the model's inputs and the operands of products are rounded to the *narrow* type, which has
/// 16 bits. Any other value stays float32 until a node uses it together with a narrow one. What follows only from
/// constants and integers, such as the arithmetic of shapes, masks and positions, is therefore exact. For fp8, int8 and
/// int4, operands of products are quantised. Every function throws InputError for a weight that is beyond its new type.
class ReducedPrecision {
 public:
  /// Adds a node's operations to the graph, given its inputs, and returns its outputs.
  using Build = std::function<Values(Values)>;

  /// The options must outlive this object.
  ReducedPrecision(Graph& graph, const ImportOptions& options);

  /// Rounds an input of the model.
  Tensor input(Tensor loaded);
  /// Builds a node of this operator from inputs of the right precision. `given` is the node with the inputs as they
  /// are.
  Values node(std::string_view name, const Call& given, const Build& build);
  /// Rounds a value, or the tensors of a sequence. Integers and fp8 are left alone.
  Value narrowed(const Value& value, BeyondRange beyond = BeyondRange::masks);

 private:
  [[nodiscard]] bool is_narrow_tensor(const Value& value) const;
  /// Whether the value has the 16-bit type that is not the narrow one.
  [[nodiscard]] bool is_other_narrow(const Value& value) const;
  /// Widens such a value, so that it is treated as float32 is.
  Value without_other_narrow(const Value& value);
  [[nodiscard]] Values in_float32(Values values) const;
  /// Rounds a value that is known only at run time. Infinities stay, and so do the overflows that are no masks. A
  /// negative value is a mask if it is beyond the narrow type and below `-least`.
  [[nodiscard]] Tensor with_masks_saturated(Tensor x, double least = 0) const;
  void quantize_weights(const std::vector<ProductOperand>& operands, Values& inputs);

  Tensor narrow(Tensor x, BeyondRange beyond);
  Tensor narrow_constant(Tensor x, BeyondRange beyond);
  Tensor narrow_known(Tensor x, BeyondRange beyond);
  /// The float32 value that `value` was rounded from, if that is still at hand, and otherwise `value` itself.
  [[nodiscard]] Value exact(const Value& value) const;
  /// The value of a float tensor that has one element and is known.
  std::optional<double> number_in(const Value& value);

  Values conversion(Values inputs, const Build& build);
  /// Builds a node of two operands, of which at least one is narrow.
  Values arithmetic(std::string_view name, const Values& inputs, const Build& build);
  /// If `x` is a view of an input of the model that is broadcast over `scores`, this is the same view with masks
  /// saturated. Otherwise it is `x`.
  Tensor as_mask(Tensor x, Tensor scores);
  /// Remembers that these results follow from a sum, and returns them.
  Values noted_as_sums(Values results);
  [[nodiscard]] bool follows_from_sum(const Value& value) const;

  Graph& graph_;
  Evaluator evaluator_;
  /// It has no value if the arithmetic stays as it is stored.
  std::optional<DataType> narrow_;
  std::optional<QuantizedOperands> quantized_;
  /// By constant of the other narrow type: the same in float32.
  std::unordered_map<NodeId, Tensor> widened_;
  /// By narrow node: the float32 value that it stands for.
  std::unordered_map<NodeId, Tensor> exact_;
  /// By rounded input of the model: what was loaded.
  std::unordered_map<NodeId, Tensor> loaded_;
  /// The rounded constants. One that fits is the same for every use, and is kept under `refused`.
  std::map<std::pair<NodeId, BeyondRange>, Tensor> constants_;
  /// The known nodes that have been found to fit.
  std::set<NodeId> fitting_;
  /// The float32 nodes that are sums, or are worked out from one.
  std::set<NodeId> sums_;
};

}  // namespace ipusim::compiler
