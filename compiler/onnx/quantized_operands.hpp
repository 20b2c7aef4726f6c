#pragma once

#include <map>

#include "compiler/onnx/precision.hpp"
#include "compiler/onnx/product_operands.hpp"
#include "compiler/ops/quantized.hpp"

namespace ipusim::compiler {

/// Replaces the operands of a model's products by tensors that are stored as int8, int4 or fp8.
class QuantizedOperands {
 public:
  /// `ranges` is null for a program that is to measure them. Otherwise it must outlive this object.
  QuantizedOperands(Graph& graph, DataType stored, const OperandRanges* ranges)
      : graph_(graph), stored_(stored), ranges_(ranges) {}

  /// Quantises a known operand, and gives its values as floats of `type`. The result is empty for one that is better
  /// left as it is. Throws InputError if it is not finite.
  Tensor weights(Tensor x, const ProductOperand& operand, DataType type);
  /// For fp8, quantises a float16 operand of the present node that is known only at run time. Throws InputError if it
  /// has no range.
  Tensor activations(Tensor x, const ProductOperand& operand);

 private:
  /// Quantises a known tensor once, however many products use it.
  const Quantized& parts_of(Tensor x, const Shape& summed);
  void measure(Tensor x, const std::string& operand);

  Graph& graph_;
  DataType stored_;
  const OperandRanges* ranges_;
  /// By the node of the floats, and the axes that are summed.
  std::map<std::pair<NodeId, Shape>, Quantized> weights_;
  /// By operand, the variable that holds its largest magnitude.
  std::map<std::string, Variable> measured_;
};

}  // namespace ipusim::compiler
