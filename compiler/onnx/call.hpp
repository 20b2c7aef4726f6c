#pragma once

#include <map>
#include <set>

#include "compiler/graph/evaluate.hpp"
#include "compiler/onnx/tensor_reader.hpp"
#include "compiler/onnx/value.hpp"

namespace onnx {
class AttributeProto;
class NodeProto;
}  // namespace onnx

namespace ipusim::compiler {

class Idioms;
class NarrowIntegers;
class Scope;

using Attributes = std::map<std::string_view, const onnx::AttributeProto*>;

/// A graph that is an attribute. Each run adds its nodes again.
struct Subgraph {
  size_t outputs;
  std::function<Values(const Values&)> run;
  /// Its first output is just its second input, as in a loop that leaves its condition alone.
  bool forwards_condition;
};

/// One use of an ONNX operator, as its rule sees it. Anything missing or of the wrong kind throws InputError.
class Call {
 public:
  Call(const Scope& scope, const onnx::NodeProto& node, Attributes attributes, Values inputs)
      : scope_(scope), node_(node), attributes_(std::move(attributes)), inputs_(std::move(inputs)) {}

  [[nodiscard]] Graph& graph() const;
  [[nodiscard]] int64_t opset() const;
  [[nodiscard]] Idioms& idioms() const;
  [[nodiscard]] NarrowIntegers& narrow_integers() const;
  [[nodiscard]] int64_t output_count() const;
  /// Whether the node names this output.
  [[nodiscard]] bool wants(int output) const;

  [[nodiscard]] size_t input_count() const { return inputs_.size(); }
  [[nodiscard]] Tensors inputs() const { return tensors_of(inputs_); }
  [[nodiscard]] bool has(size_t input) const { return static_cast<bool>(value(input)); }
  [[nodiscard]] Value value(size_t input) const { return input < inputs_.size() ? inputs_[input] : Value(); }
  Tensor operator[](size_t input) const;
  /// An input that must have this many axes.
  [[nodiscard]] Tensor of_rank(size_t input, size_t rank) const;
  /// An input that must hold floats, as float32.
  [[nodiscard]] Tensor floats(size_t input) const;
  /// An input of floats that must have this many elements, as a list of `type`. It is empty if the input is left out.
  [[nodiscard]] Tensor optional_list(size_t input, int64_t length, DataType type) const;
  /// Throws InputError if the input is given.
  void refuse_input(size_t input, std::string_view name) const;
  /// Throws InputError if any input from this one on is given.
  void refuse_inputs_from(size_t first) const;
  /// A value that has to be known when compiling. Throws InputNeeded if an input's data could make it so.
  [[nodiscard]] const HostTensor& known(Tensor x) const;
  [[nodiscard]] const HostTensor& known(size_t input) const { return known((*this)[input]); }
  [[nodiscard]] Shape known_list(size_t input) const;
  /// The same, of one element.
  [[nodiscard]] const HostTensor& known_scalar(size_t input) const;

  // Attributes. Without a fallback they are required. One that a rule never asks for is reported as unsupported.
  bool has(std::string_view name) const;
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const { return integer(name, fallback ? 1 : 0) != 0; }
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  Shape list(std::string_view name, std::optional<Shape> fallback = {}) const;
  std::vector<double> reals(std::string_view name) const;
  std::string_view text(std::string_view name) const;
  std::vector<std::string_view> texts(std::string_view name) const;
  /// An element type, with float32 for float64. 0 counts as not given.
  DataType type(std::string_view name, DataType fallback) const;
  Subgraph subgraph(std::string_view name) const;
  /// The text must be one of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  /// Any numeric attribute: a tensor, a number or a list.
  HostTensor tensor(std::string_view name) const;
  /// The tensor in an attribute, as a constant.
  Tensor constant(std::string_view name) const;
  /// A list that older opsets give as an attribute and newer ones as an input.
  Shape list_or_input(std::string_view name, size_t input, std::optional<Shape> fallback = {}) const;
  /// For an integer attribute of which only the default is supported.
  void require_default(std::string_view name, int64_t fallback) const;
  /// For attributes that make no difference to inference.
  void ignore(std::initializer_list<std::string_view> names) const { asked_.insert(names); }

  void check_all_attributes_used() const;

 private:
  /// `kind` is an AttributeProto.AttributeType, or 0 for any.
  const onnx::AttributeProto* find(std::string_view name, int kind, bool required) const;

  const Scope& scope_;
  const onnx::NodeProto& node_;
  Attributes attributes_;
  Values inputs_;
  mutable std::set<std::string_view> asked_;
};

}  // namespace ipusim::compiler
