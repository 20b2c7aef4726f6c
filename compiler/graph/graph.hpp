#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <span>

#include "compiler/graph/primitives.hpp"
#include "compiler/graph/resource.hpp"
#include "runtime/executable/executable.hpp"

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
  /// As `dtype`, but int64 for an int32 tensor that stands for one.
  [[nodiscard]] DataType meant_dtype() const { return node().is_int64() ? DataType::int64 : dtype(); }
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
  /// A variable with no initial value is a temporary. It does not outlast its program, and is undefined until assigned.
  std::optional<HostTensor> initial;
  /// The function that made this temporary. Each copy of the function gets a temporary of its own.
  const Graph* owner = nullptr;
  /// Its index among the module's weights, numbered together with Constant::source.
  int32_t source = -1;
};

struct DeclaredBuffer {
  std::string name;
  /// The type of one row. If the declaration gave none, the first use sets it.
  std::optional<TensorType> row;
  int64_t repeats;
  /// For a default buffer: the one tensor that is stored there.
  std::optional<std::pair<const Graph*, NodeId>> occupant;
  /// Its rows, if they have values from the start.
  std::optional<HostTensor> initial;
};

/// What a graph holds, and what passes work on. Nodes are in program order, and come after their inputs.
struct Module {
  uint32_t replicas = 1;
  std::deque<Node> nodes;
  std::vector<VariableInfo> variables;
  std::vector<StreamInfo> streams;
  std::vector<DeclaredBuffer> remote_buffers;
  /// The chip of each resource that has been used or placed.
  std::map<Resource, int32_t> homes;
  /// The nodes that are a function's arguments, and those that are its results.
  std::vector<NodeId> parameters;
  std::vector<NodeId> results;
  /// Once a replica has been split over chips, the chip that this part runs on and the number of chips.
  uint32_t chip = 0;
  uint32_t chips = 1;

  /// The bytes of the constants and variables, which stay in memory between runs.
  [[nodiscard]] int64_t lasting_bytes() const;
};

/// One line for each node.
std::string to_string(const Module& module);
/// The same, followed by its functions.
std::string to_string(const Graph& graph);

/// Builds the programs of one replica. The functions of compiler/ops/ add operations, and
/// throw InputError if their operands do not fit.
class Graph {
 public:
  explicit Graph(uint32_t replicas = 1);
  /// With the variables, streams and buffers of a module, and none of its nodes.
  explicit Graph(const Module& declarations);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  [[nodiscard]] const Module& module() const { return module_; }
  [[nodiscard]] uint32_t replicas() const { return module_.replicas; }

  /// The graph that holds the programs and declarations: this one, unless it is a function.
  [[nodiscard]] Graph& root() const { return *root_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<std::unique_ptr<Graph>>& functions() const { return root_->functions_; }

  /// A new graph for `call`. It shares this one's variables, streams and buffers, but not its tensors.
  Graph& function(std::string name);
  /// A function's next argument.
  Tensor parameter(const TensorType& type);
  /// Makes a tensor the function's next result, and returns its place.
  uint32_t add_result(Tensor value);
  /// The same for one that only its gradient wants, and that `call` does not return.
  uint32_t keep_result(Tensor value);
  [[nodiscard]] const std::vector<uint32_t>& returned() const { return returned_; }

  /// Adds a program: `body` makes its operations. Only constants and their views may be made outside one.
  void program(const std::string& name, const std::function<void()>& body);

  /// A named constant of several elements, or of floats with an axis, is a weight, which the host can replace without
  /// compiling again, unless other constants are folded from it.
  Tensor constant(HostTensor value, std::string name = {});
  /// All elements equal. It takes no memory. The limits of float64 stand for those of float32.
  Tensor filled(const TensorType& type, double value);

  /// Keeps its value between runs, and the host can read and write it.
  Variable variable(std::string name, const HostTensor& initial);
  Variable temporary(const TensorType& type);
  Tensor read(Variable variable);
  void assign(Variable variable, Tensor value);

  Stream stream(StreamInfo info);
  Tensor host_load(Stream stream);
  void host_store(Stream stream, Tensor value);

  /// `repeats` rows in streaming memory, for compiler/ops/remote.hpp. They keep their values between runs.
  RemoteBuffer remote_buffer(std::string name, const std::optional<TensorType>& row = {}, int64_t repeats = 1);

  /// One that starts with these rows, along axis 0.
  RemoteBuffer remote_buffer_holding(std::string name, const HostTensor& rows);

  /// Names the nodes added from now on.
  void set_label(std::string label) { name_nodes(std::move(label), nullptr); }
  /// The same, and tells profiles where in the model they come from.
  void name_nodes(std::string label, SharedOrigin origin) {
    label_ = std::move(label);
    origin_ = std::move(origin);
  }
  void name_like(const Node& node) { name_nodes(node.label, node.origin); }

  [[nodiscard]] const std::string& label() const { return label_; }
  [[nodiscard]] const SharedOrigin& origin() const { return origin_; }
  /// For the nodes added from now on. placement.hpp has blocks that set them.
  Directives& directives() { return directives_; }
  /// Returns a number that no earlier call returned, and never 0. It identifies a block of directives.
  uint32_t fresh_number() { return ++root_->numbers_; }

  // For writing operations.

  /// Checks the inputs' graph and scope, but not their types. An empty result of a pure primitive becomes a constant.
  Tensor add(Primitive op, std::span<const Tensor> inputs, TensorType type);
  Tensor add(Primitive op, std::initializer_list<Tensor> inputs, TensorType type) {
    return add(std::move(op), std::span(inputs.begin(), inputs.size()), std::move(type));
  }
  /// Adds `begin`, what `body` makes, and the End. If `body` throws, all of that is taken out again.
  void scope(const Begin& begin, std::span<const Tensor> inputs, const std::function<void()>& body);

  /// The two halves of `scope`, for callers that cannot pass the body as a function.
  void open_scope(const Begin& begin, std::span<const Tensor> inputs);
  void close_scope();
  [[nodiscard]] size_t open_scopes() const { return open_scopes_.size() - 1; }
  /// Moves the module out, which leaves the graph unusable.
  Module take() { return std::move(module_); }
  /// Whether what is loaded from a variable, stream or buffer stands for int64.
  [[nodiscard]] bool holds_int64(Resource resource) const { return root_->int64_resources_.contains(resource); }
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

  void settle_chip(Node& node);
  /// What the result of a new node stands for, when the directives leave that to its operands.
  [[nodiscard]] bool follows_int64(const Node& node) const;
  void settle_integers(Node& node);
  /// Notes that what is loaded from a resource stands for int64, if it was declared with that type.
  void declare_type(Resource resource, DataType type);
  /// Gives a new resource the present chip, if one is set.
  void place(Resource resource);

  Graph* root_ = this;
  std::string name_;
  Module module_;
  std::vector<std::unique_ptr<Graph>> functions_;
  std::string label_;
  SharedOrigin origin_;
  Directives directives_;
  uint32_t numbers_ = 0;
  std::vector<uint32_t> returned_;
  /// Outermost first. Scope 0 is outside any program.
  std::vector<uint32_t> open_scopes_ = {0};
  uint32_t scopes_ = 1;
  std::vector<std::string> programs_;
  /// The resources that were declared as int64, or have been given such a value.
  std::set<Resource> int64_resources_;
};

inline const Node& Tensor::node() const { return graph().module().nodes.at(id_); }

}  // namespace ipusim::compiler
