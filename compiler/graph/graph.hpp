#pragma once

/// @file
/// The compiler's input: a graph of operations on immutable tensors, with its variables, streams and remote buffers.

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

/// An immutable value in a graph. It is a handle that is cheap to copy, and is valid while its graph lives.
class Tensor {
 public:
  Tensor() = default;
  Tensor(Graph& graph, NodeId id) : graph_(&graph), id_(id) {}

  /// Returns the graph that owns the tensor. Throws InputError for a default-constructed tensor.
  [[nodiscard]] Graph& graph() const;
  [[nodiscard]] NodeId id() const { return id_; }
  /// Returns the node that produces this value.
  [[nodiscard]] const Node& node() const;
  [[nodiscard]] const TensorType& type() const { return node().type; }
  [[nodiscard]] DataType dtype() const { return type().type; }
  /// Returns the element type as the model sees it. That is `dtype()`, except that it is int64 for an int32 tensor that
  /// stands for an int64 one, since the device has no 64-bit integers.
  [[nodiscard]] DataType meant_dtype() const { return node().is_int64() ? DataType::int64 : dtype(); }
  [[nodiscard]] const Shape& shape() const { return type().shape; }
  [[nodiscard]] size_t rank() const { return shape().size(); }
  [[nodiscard]] int64_t elements() const { return type().elements(); }
  /// Returns false for a default-constructed tensor, which operators take as an omitted operand.
  explicit operator bool() const { return graph_ != nullptr; }

 private:
  Graph* graph_ = nullptr;
  NodeId id_ = 0;
};

using Tensors = std::vector<Tensor>;

/// A handle to a variable, stream or remote buffer: the graph that declared it, and its index in that graph's Module.
template <typename Tag>
struct Declared {
  Graph* graph;
  uint32_t index;
};
/// A handle to mutable state in tile memory, for Graph::read and Graph::assign.
using Variable = Declared<struct VariableTag>;
/// A handle to a stream between the host and the device, for Graph::host_load and Graph::host_store.
using Stream = Declared<struct StreamTag>;
/// A handle to an array of rows in the off-chip streaming memory, for `remote_load` and `remote_store`.
using RemoteBuffer = Declared<struct RemoteBufferTag>;

/// The declaration of a variable.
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

/// The declaration of a remote buffer.
struct DeclaredBuffer {
  std::string name;
  /// The type of one row. If the declaration gave none, the first use sets it.
  std::optional<TensorType> row;
  /// The number of rows.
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

/// Returns a listing of the module, with one line for each node.
std::string to_string(const Module& module);
/// Returns a listing of the graph's module, followed by those of its functions.
std::string to_string(const Graph& graph);

/// Builds the programs of one replica. The functions of compiler/ops/ add operations, and
/// throw InputError if their operands do not fit.
class Graph {
 public:
  /// Creates an empty graph whose programs run as `replicas` data-parallel copies. Throws InputError if that number is
  /// 0, or more than the most chips that a machine can have.
  explicit Graph(uint32_t replicas = 1);
  /// Creates a graph that has the variables, streams and remote buffers of a module, and none of its nodes.
  explicit Graph(const Module& declarations);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  [[nodiscard]] const Module& module() const { return module_; }
  [[nodiscard]] uint32_t replicas() const { return module_.replicas; }

  /// The graph that holds the programs and declarations: this one, unless it is a function.
  [[nodiscard]] Graph& root() const { return *root_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const std::vector<std::unique_ptr<Graph>>& functions() const { return root_->functions_; }

  /// Creates a function: a graph that `call` can run, and that the root graph owns. It shares this graph's variables,
  /// streams and remote buffers, but not its tensors.
  Graph& function(std::string name);
  /// Adds the function's next parameter. Throws InputError if this graph is not a function, or a loop or branch is
  /// open.
  Tensor parameter(const TensorType& type);
  /// Makes a tensor the function's next result, and returns that result's index. Throws InputError unless the tensor
  /// was made in this function, outside its loops and branches.
  uint32_t add_result(Tensor value);
  /// As `add_result`, for a value that only the function's backward pass needs. `call` does not return it.
  uint32_t keep_result(Tensor value);
  /// Returns the indices of the results that `call` returns.
  [[nodiscard]] const std::vector<uint32_t>& returned() const { return returned_; }

  /// Adds a program that Engine::run can run by name, and calls `body` at once to add its operations. Only constants
  /// and their views may be made outside a program. Throws InputError if the name is taken, or another program is open.
  void program(const std::string& name, const std::function<void()>& body);

  /// Adds a constant. A named constant of several elements, or of floats with at least one axis, is a weight. The host
  /// can replace a weight without compiling again, unless other constants were folded from it.
  Tensor constant(HostTensor value, std::string name = {});
  /// Returns a constant whose elements all equal `value`. It is a broadcast scalar, so it takes no memory. The limits
  /// of float64 stand for those of float32.
  Tensor filled(const TensorType& type, double value);

  /// Declares a variable that keeps its value between runs, and that the host can read and write by name.
  Variable variable(std::string name, const HostTensor& initial);
  /// Declares a variable that does not outlast its program. Its value is undefined until it is assigned.
  Variable temporary(const TensorType& type);
  /// Returns the variable's value at this point of the program. Later assignments do not change the result.
  Tensor read(Variable variable);
  /// Gives the variable a new value from this point of the program on.
  void assign(Variable variable, Tensor value);

  /// Declares a stream between the host and the device. Engine::connect attaches its host end by name.
  Stream stream(StreamInfo info);
  /// Reads the next item of a host-to-device stream.
  Tensor host_load(Stream stream);
  /// Writes `value` as the next item of a device-to-host stream.
  void host_store(Stream stream, Tensor value);

  /// Declares a buffer of `repeats` rows in streaming memory, for the operators of compiler/ops/remote.hpp. The rows
  /// keep their values between runs. Without `row`, the first use sets their type.
  RemoteBuffer remote_buffer(std::string name, const std::optional<TensorType>& row = {}, int64_t repeats = 1);

  /// Declares a remote buffer whose initial rows are the slices of `rows` along axis 0.
  RemoteBuffer remote_buffer_holding(std::string name, const HostTensor& rows);

  /// Sets the label of the nodes added from now on. Error messages and profiles name operations by their labels.
  void set_label(std::string label) { name_nodes(std::move(label), nullptr); }
  /// As `set_label`, and also tells profiles where in the user's model the nodes come from.
  void name_nodes(std::string label, SharedOrigin origin) {
    label_ = std::move(label);
    origin_ = std::move(origin);
  }
  /// Gives the nodes added from now on the label and origin of `node`.
  void name_like(const Node& node) { name_nodes(node.label, node.origin); }

  [[nodiscard]] const std::string& label() const { return label_; }
  [[nodiscard]] const SharedOrigin& origin() const { return origin_; }
  /// Returns the directives that the nodes added from now on get. placement.hpp has scope guards that set them.
  Directives& directives() { return directives_; }
  /// Returns a number that no earlier call returned, and never 0. It identifies a block of directives.
  uint32_t fresh_number() { return ++root_->numbers_; }

  // For writing operations.

  /// Adds a primitive whose result has the given type. Throws InputError if an input belongs to another graph or to a
  /// scope that has ended. The inputs' types are not checked. An empty result of a pure primitive becomes a constant.
  Tensor add(Primitive op, std::span<const Tensor> inputs, TensorType type);
  Tensor add(Primitive op, std::initializer_list<Tensor> inputs, TensorType type) {
    return add(std::move(op), std::span(inputs.begin(), inputs.size()), std::move(type));
  }
  /// Adds `begin`, what `body` makes, and the End. If `body` throws, all of that is taken out again.
  void scope(const Begin& begin, std::span<const Tensor> inputs, const std::function<void()>& body);

  /// Opens a scope, for callers that cannot pass its body to `scope` as a function. `close_scope` must follow.
  void open_scope(const Begin& begin, std::span<const Tensor> inputs);
  /// Closes the innermost open scope.
  void close_scope();
  /// Returns how many scopes are open, counting the program or function itself.
  [[nodiscard]] size_t open_scopes() const { return open_scopes_.size() - 1; }
  /// Moves the module out, which leaves the graph unusable.
  Module take() { return std::move(module_); }
  /// Whether what is loaded from a variable, stream or buffer stands for int64.
  [[nodiscard]] bool holds_int64(Resource resource) const { return root_->int64_resources_.contains(resource); }
  /// Sets the buffer's row type if it has none yet, and otherwise checks that it is `row`.
  void settle(RemoteBuffer buffer, const TensorType& row);
  /// Returns the buffer that remote loads and stores of this row type use when they name none.
  RemoteBuffer default_remote_buffer(const TensorType& row);
  /// Reserves a default buffer for `value`. Throws InputError if another tensor is stored in it.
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
