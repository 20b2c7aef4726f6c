#pragma once

#include <map>
#include <unordered_map>

#include "compiler/graph/evaluate.hpp"
#include "compiler/onnx/half_weights.hpp"
#include "compiler/onnx/value.hpp"

namespace ipusim::compiler {

/// Imports a float32 model as float16; docs/networks.md has the rules.
///
/// The model's inputs, and the operands of products, are rounded to float16. Any other value stays float32 until a node
/// uses it together with a float16 one. What follows only from constants and integers, such as the arithmetic of
/// shapes, masks and positions, is therefore exact. Every function throws InputError for a weight that is beyond
/// float16.
class HalfPrecision {
 public:
  /// Adds a node's operations to the graph, given its inputs, and returns its outputs.
  using Build = std::function<Values(Values)>;

  explicit HalfPrecision(Graph& graph) : graph_(graph), evaluator_(graph.module()) {}

  /// Rounds an input of the model.
  Tensor input(Tensor loaded);
  /// Builds a node of this operator from inputs of the right precision.
  Values node(std::string_view name, Values inputs, const Build& build);
  /// Rounds a value, or the tensors of a sequence. Anything but float32 is left alone.
  Value narrowed(const Value& value, BeyondHalf beyond = BeyondHalf::masks);

 private:
  Tensor narrow(Tensor x, BeyondHalf beyond);
  Tensor narrow_constant(Tensor x, BeyondHalf beyond);
  Tensor narrow_known(Tensor x, BeyondHalf beyond);
  /// The float32 value that `value` was rounded from, if that is still at hand, and otherwise `value` itself.
  [[nodiscard]] Value exact(const Value& value) const;
  /// The value of a float tensor that has one element and is known.
  std::optional<double> number_in(const Value& value);

  Values conversion(Values inputs, const Build& build);
  /// Builds a node of two operands, of which at least one is float16.
  Values arithmetic(std::string_view name, const Values& inputs, const Build& build);
  /// If `x` is a view of an input of the model that is broadcast over `scores`, this is the same view with masks
  /// saturated. Otherwise it is `x`.
  Tensor as_mask(Tensor x, Tensor scores);
  /// Remembers that these results follow from a sum, and returns them.
  Values noted_as_sums(Values results);
  [[nodiscard]] bool follows_from_sum(const Value& value) const;

  Graph& graph_;
  Evaluator evaluator_;
  /// By float16 node: the float32 value that it stands for.
  std::unordered_map<NodeId, Tensor> exact_;
  /// By rounded input of the model: what was loaded.
  std::unordered_map<NodeId, Tensor> loaded_;
  /// The rounded constants. One that fits is the same for every use, and is kept under `refused`.
  std::map<std::pair<NodeId, BeyondHalf>, Tensor> constants_;
  /// The known nodes that have been found to fit.
  std::set<NodeId> fitting_;
  /// The float32 nodes that are sums, or are worked out from one.
  std::set<NodeId> sums_;
};

}  // namespace ipusim::compiler
