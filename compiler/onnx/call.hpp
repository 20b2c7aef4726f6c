#pragma once

#include <set>

#include "compiler/graph/evaluate.hpp"
#include "compiler/onnx/tensor_reader.hpp"

namespace onnx {
class AttributeProto;
class NodeProto;
}  // namespace onnx

namespace ipusim::compiler {

/// One use of an ONNX operator, as its rule sees it. Anything missing or of the wrong kind throws InputError.
class Call {
 public:
  /// What all the calls of a model share.
  struct Context {
    Graph& graph;
    Evaluator& evaluator;
    TensorReader& reader;
    int64_t opset;
  };

  /// An optional input that is left out is a default-constructed tensor.
  Call(const Context& context, const onnx::NodeProto& node, Tensors inputs)
      : context_(context), node_(node), inputs_(std::move(inputs)) {}

  [[nodiscard]] Graph& graph() const { return context_.graph; }
  [[nodiscard]] int64_t opset() const { return context_.opset; }
  [[nodiscard]] int64_t output_count() const;

  [[nodiscard]] const Tensors& inputs() const { return inputs_; }
  [[nodiscard]] bool has(size_t input) const { return input < inputs_.size() && inputs_[input]; }
  Tensor operator[](size_t input) const;
  /// An input that has to be known when compiling.
  [[nodiscard]] const HostTensor& known(size_t input) const { return context_.evaluator.value((*this)[input].id()); }
  [[nodiscard]] Shape known_list(size_t input) const;
  /// The same, of one element.
  [[nodiscard]] const HostTensor& known_scalar(size_t input) const;

  // Attributes. Without a fallback they are required. One that a rule never asks for is reported as unsupported.
  bool has(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  Shape list(std::string_view name, std::optional<Shape> fallback = {}) const;
  /// The text must be one of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  /// Any numeric attribute: a tensor, a number or a list.
  HostTensor tensor(std::string_view name) const;
  /// A list that older opsets give as an attribute and newer ones as an input.
  Shape list_or_input(std::string_view name, size_t input, std::optional<Shape> fallback = {}) const;
  /// For attributes that make no difference to inference.
  void ignore(std::initializer_list<std::string_view> names) const { asked_.insert(names); }

  void check_all_attributes_used() const;

 private:
  /// `kind` is an AttributeProto.AttributeType, or 0 for any.
  const onnx::AttributeProto* find(std::string_view name, int kind, bool required) const;

  const Context& context_;
  const onnx::NodeProto& node_;
  Tensors inputs_;
  mutable std::set<std::string_view> asked_;
};

}  // namespace ipusim::compiler
