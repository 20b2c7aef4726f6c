#pragma once

// The element-wise operators whose arguments map directly in both front ends. The ONNX importer, the Python bindings
// and the PyTorch rules all read this table, so such an operator is added by one row in operator_table.cpp.

#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "compiler/ops/activations.hpp"

namespace ipusim::compiler {

/// What the PyTorch front end does to the operands first. ONNX needs nothing like it, since its types are explicit.
enum class Promotion : uint8_t {
  /// The operands stay as they are.
  none,
  /// They are converted to the type of the result.
  to_result,
  /// The same, but a narrow float is computed in float32 if the other operand is a number or has another type.
  arithmetic,
  /// They are converted to the type in which PyTorch compares them.
  comparison,
  /// An integer is its own result, and a float stays as it is.
  rounding,
  /// They become float32.
  to_float32,
  /// They become float32, and no step raises a floating-point trap, since a branch that is not taken may overflow.
  formula,
};

struct OperatorRow {
  /// A number that configures the operator. ATen passes these after the tensor, in order.
  struct Parameter {
    /// The ONNX attribute that holds it, or empty if ONNX has none.
    std::string_view attribute;
    /// Its value if the model gives none.
    double fallback;
  };
  /// What a function with parameters gets beside its tensor.
  struct Settings {
    /// A value for each of the row's parameters.
    std::vector<double> numbers;
    Definition definition;
  };

  using Unary = Tensor (*)(Tensor);
  using Binary = Tensor (*)(Tensor, Tensor);
  /// A binary function that also takes a number in place of either tensor.
  using Mixed = Tensor (*)(Operand, Operand);
  using Configured = Tensor (*)(Tensor, const Settings&);

  /// Python has a function that needs no Settings as `ipusim._core.<name>`.
  std::string_view name;
  std::variant<Unary, Binary, Mixed, Configured> function;
  /// The operator's names in ONNX and in ATen. Several in ATen are separated by spaces. A name is empty where that
  /// front end lacks the operator, or needs a rule of its own to call the function.
  std::string_view onnx;
  std::string_view aten;
  Promotion promotion = Promotion::formula;
  std::vector<Parameter> parameters;

  /// How many tensors the function takes.
  [[nodiscard]] size_t arity() const;
  /// Adds the operator to the operands' graph. Throws InputError if the count of operands or numbers is wrong.
  Tensor operator()(const Tensors& operands, const Settings& settings) const;
};

std::span<const OperatorRow> operator_table();

}  // namespace ipusim::compiler
