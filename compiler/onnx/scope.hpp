#pragma once

#include <unordered_map>

#include "compiler/onnx/call.hpp"
#include "compiler/onnx/idioms.hpp"
#include "compiler/onnx/model_file.hpp"
#include "compiler/onnx/nibbles.hpp"
#include "compiler/onnx/reduced_precision.hpp"

namespace ipusim::compiler {

/// What all the scopes of one import share.
struct Import {
  const ModelFile& file;
  TensorReader& reader;
  Graph& graph;
  Evaluator evaluator{graph.module()};
  /// The loads of those inputs that their data could replace.
  std::map<NodeId, std::string> fixable_inputs;
  std::map<const onnx::TensorProto*, Tensor> weights;
  int64_t nodes_added = 0;
  /// It has a value if the model is converted to another precision.
  std::optional<ReducedPrecision> reduced;
  Idioms idioms;
  NarrowIntegers narrow_integers;
};

/// The names of the main graph, or of one run of a subgraph or function. Adds their nodes to the graph.
class Scope {
 public:
  Scope(Import& import, int64_t opset) : import_(import), opset_(opset) {}

  [[nodiscard]] Import& import() const { return import_; }
  [[nodiscard]] int64_t opset() const { return opset_; }

  void define(const std::string& name, const Value& value) { values_[name] = value; }
  [[nodiscard]] Value value(const std::string& name) const;
  void add(const onnx::GraphProto& graph);

  /// The outputs of a subgraph, which sees this scope's names.
  [[nodiscard]] Values run(const onnx::GraphProto& body, const Values& inputs) const;

 private:
  [[nodiscard]] Scope inner(int64_t opset) const;
  void add(const OnnxNodes& nodes);
  void add(const onnx::NodeProto& node);
  [[nodiscard]] Attributes attributes_of(const onnx::NodeProto& node) const;
  [[nodiscard]] Values call(const ModelFile::Function& function, const onnx::NodeProto& node,
                            const Values& inputs) const;

  Import& import_;
  int64_t opset_;
  int depth_ = 0;
  const Scope* outer_ = nullptr;
  /// Those that the enclosing function was called with.
  Attributes arguments_;
  /// Put before labels, so that they tell the calls of a function apart.
  std::string prefix_;
  std::unordered_map<std::string, const onnx::TensorProto*> weights_;
  std::unordered_map<std::string, Value> values_;
};

}  // namespace ipusim::compiler
