#pragma once

#include <deque>
#include <functional>
#include <span>

#include "compiler/graph/primitives.hpp"
#include "runtime/executable.hpp"

namespace ipusim::compiler {

class Graph;

/// An immutable value in a graph. It is a handle, valid while the graph is.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Graph& graph, NodeId id) : graph_(&graph), id_(id) {}

  /// Throws InputError for a default-constructed tensor.
  [[nodiscard]] Graph& graph() const;
  [[nodiscard]] NodeId id() const { return id_; }
  [[nodiscard]] const Node& node() const;
  [[nodiscard]] const TensorType& type() const { return node().type; }
  [[nodiscard]] DataType dtype() const { return type().type; }
  [[nodiscard]] const Shape& shape() const { return type().shape; }
  [[nodiscard]] size_t rank() const { return shape().size(); }
  [[nodiscard]] int64_t elements() const { return type().elements(); }
  explicit operator bool() const { return graph_ != nullptr; }

 private:
  Graph* graph_ = nullptr;
  NodeId id_ = 0;
};

using Tensors = std::vector<Tensor>;

/// A handle to something that a graph declares.
template <typename Tag>
struct Declared {
  Graph* graph;
  uint32_t index;
};
using Variable = Declared<struct VariableTag>;
using Stream = Declared<struct StreamTag>;
using RemoteBuffer = Declared<struct RemoteBufferTag>;

struct VariableInfo {
  std::string name;
  TensorType type;
  /// Without one it is a temporary: it does not outlast its program, and is assigned before it is read.
  std::optional<HostTensor> initial;
};

struct DeclaredBuffer {
  std::string name;
  /// Open until the first use, if it was not given.
  std::optional<TensorType> row;
  int64_t repeats;
  /// For a default buffer: the one tensor that is stored there.
  std::optional<NodeId> occupant;
};

/// What a graph holds, and what passes work on. Nodes are in program order, and come after their inputs.
struct Module {
  uint32_t replicas = 1;
  std::deque<Node> nodes;
  std::vector<VariableInfo> variables;
  std::vector<StreamInfo> streams;
  std::vector<DeclaredBuffer> remote_buffers;
};

/// One line for each node.
std::string to_string(const Module& module);

/// Builds the programs of one replica. The functions of views.hpp, math.hpp and their neighbours add operations, and
/// throw InputError if their operands do not fit.
class Graph {
 public:
  explicit Graph(uint32_t replicas = 1);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  [[nodiscard]] const Module& module() const { return module_; }
  [[nodiscard]] uint32_t replicas() const { return module_.replicas; }

  /// Adds a program: `body` makes its operations. Only constants and their views may be made outside one.
  void program(const std::string& name, const std::function<void()>& body);

  /// A named constant of several elements is a weight, which the host can replace without compiling again, unless other
  /// constants are folded from it.
  Tensor constant(HostTensor value, std::string name = {});
  /// All elements equal. It takes no memory.
  Tensor filled(const TensorType& type, double value);

  /// Keeps its value between runs, and the host can read and write it.
  Variable variable(std::string name, const HostTensor& initial);
  Variable temporary(const TensorType& type);
  Tensor read(Variable variable);
  void assign(Variable variable, Tensor value);

  Stream stream(StreamInfo info);
  Tensor host_load(Stream stream);
  void host_store(Stream stream, Tensor value);

  /// `repeats` rows in streaming memory, for remote.hpp. They keep their values between runs.
  RemoteBuffer remote_buffer(std::string name, const std::optional<TensorType>& row = {}, int64_t repeats = 1);

  /// Names the nodes added from now on.
  void set_label(std::string label) { label_ = std::move(label); }

  // For writing operations.

  /// Checks the inputs' graph and scope, but not their types. An empty result of a pure primitive becomes a constant.
  Tensor add(Primitive op, std::span<const Tensor> inputs, TensorType type);
  Tensor add(Primitive op, std::initializer_list<Tensor> inputs, TensorType type) {
    return add(std::move(op), std::span(inputs.begin(), inputs.size()), std::move(type));
  }
  /// Adds `begin`, what `body` makes, and the End. If `body` throws, all of that is taken out again.
  void scope(const Begin& begin, std::span<const Tensor> inputs, const std::function<void()>& body);

  /// Sets a buffer's type if that is open, and otherwise checks it.
  void settle(RemoteBuffer buffer, const TensorType& row);
  RemoteBuffer default_remote_buffer(const TensorType& row);
  /// Throws InputError if another tensor is stored in this default buffer.
  void claim(RemoteBuffer buffer, Tensor value);
  /// The type of a node that has no value.
  static TensorType no_value() { return {DataType::boolean, {0}}; }

 private:
  template <typename Tag>
  uint32_t own(Declared<Tag> handle) const;

  Module module_;
  std::string label_;
  /// Outermost first. Scope 0 is outside any program.
  std::vector<uint32_t> open_scopes_ = {0};
  uint32_t scopes_ = 1;
  std::vector<std::string> programs_;
};

inline const Node& Tensor::node() const { return graph().module().nodes.at(id_); }

}  // namespace ipusim::compiler
