#pragma once

/// @file
/// Graphs whose tensors can be changed in place, as an imperative layer over compiler::Graph. Start with an Ir.

#include <map>

#include "compiler/compile.hpp"
#include "compiler/gradient/gradients.hpp"
#include "compiler/graph/placement.hpp"
#include "compiler/inplace/mutable_tensor.hpp"

namespace ipusim::inplace {

using compiler::Directed;
using compiler::Stream;
using RemoteBufferHandle = compiler::RemoteBuffer;

/// The description of an operation that has just been added, which hooks receive.
struct Op {
  std::string name;
  MutableTensors inputs;
  MutableTensors outputs;
  Where where;
};

/// How a subgraph takes an input. Changes to one that is by reference reach the caller's tensor when the call ends.
enum class Passing { by_value, by_reference };

/// A graph of mutable tensors: the main graph of an Ir, or a subgraph. ops.hpp has the operations.
class MutableGraph {
 public:
  explicit MutableGraph(compiler::Graph& values) : values_(values) {}
  MutableGraph(const MutableGraph&) = delete;
  MutableGraph& operator=(const MutableGraph&) = delete;

  /// Adds a subgraph's next input. Once a subgraph has been called it is complete, and nothing more can be added.
  MutableTensor input(const TensorType& type, const std::string& name = {}, Passing passing = Passing::by_value,
                      const Where& where = {});
  /// Makes a tensor the subgraph's next output.
  void output(const MutableTensor& tensor, const Where& where = {});

  /// `hook` is called for each operation of this graph as it is added. Returns a handle for removing it.
  int register_op_created_hook(std::function<void(const Op&)> hook);
  void remove_op_created_hook(int handle);

  // Blocks, which last as long as what they return: `const auto block = graph.ipu(1);`.
  /// Places operations on a chip of the replica while the result lives; see compiler::on_chip.
  Directed ipu(int64_t chip) { return compiler::on_chip(values_, chip); }
  /// Keeps operations in the order of their creation while the result lives; see compiler::in_sequence.
  Directed in_sequence(bool ordered = true) { return compiler::in_sequence(values_, ordered); }
  /// Lets independent transfers share a sync while the result lives; see compiler::merge_exchange.
  Directed merge_exchange() { return compiler::merge_exchange(values_); }
  /// Sends transfers through the I/O tiles while the result lives; see compiler::on_io_tiles.
  Directed io_tiles() { return compiler::on_io_tiles(values_); }

  // For writing operations.

  /// Returns the underlying graph of immutable tensors.
  [[nodiscard]] compiler::Graph& values() const { return values_; }
  /// Adds an operation by running `build`, and calls the hooks. The message of an InputError is prefixed with the
  /// user's source line, the operation and its tensors.
  MutableTensors add_op(const std::string& name, const MutableTensors& inputs, const Where& where,
                        const std::function<MutableTensors()>& build);
  /// A new tensor, named for the operation being added.
  MutableTensor result(compiler::Tensor value) { return {*this, fresh_name(), distinct(value)}; }
  std::string fresh_name();
  /// Completes a subgraph. Returns the indices of the by-reference inputs whose final values follow the outputs among
  /// its results.
  const std::vector<size_t>& complete();
  /// Returns the number, from 0, of the main graph's program that is being written.
  [[nodiscard]] size_t program_number() const { return program_number_; }
  [[nodiscard]] size_t output_count() const { return outputs_; }
  /// The default buffer for such rows. Throws InputError if another tensor is stored in it.
  RemoteBufferHandle claim_default_buffer(const TensorType& row, const MutableTensor& tensor);

 private:
  friend class Ir;

  struct Reference {
    size_t input;
    MutableTensor tensor;
  };

  compiler::Graph& values_;
  std::map<int, std::function<void(const Op&)>> hooks_;
  int handles_ = 0;
  std::string op_name_;
  int names_ = 0;
  size_t outputs_ = 0;
  size_t program_number_ = 0;
  std::vector<Reference> references_;
  std::optional<std::vector<size_t>> changed_inputs_;
  std::map<uint32_t, MutableTensor> default_occupants_;
};

/// The owner of a main graph and its subgraphs, whose tensors may be changed in place. Its programs, of which the first
/// is named "main", compile to one executable.
class Ir {
 public:
  explicit Ir(uint32_t replicas = 1);

  MutableGraph& main_graph() { return graphs_.front(); }
  /// Creates a subgraph for calls, loops and branches. The Ir owns it.
  MutableGraph& create_graph(std::string name) { return graphs_.emplace_back(values_.function(std::move(name))); }
  /// Completes the program so far. The main graph's operations go to a new one from now on, which `Engine::run` runs by
  /// this name. Programs share variables, constants, subgraphs, streams and remote buffers, and no other tensors.
  void begin_program(const std::string& name);

  /// Declares a host-to-device stream.
  Stream h2d_stream(std::string name, const TensorType& type) { return values_.stream({std::move(name), type}); }
  /// Declares a device-to-host stream.
  Stream d2h_stream(std::string name, const TensorType& type) { return values_.stream({std::move(name), type, true}); }
  /// Declares a buffer of `repeats` rows in streaming memory. Without `row`, the first use sets their type.
  RemoteBufferHandle remote_buffer(std::string name, const std::optional<TensorType>& row = {}, int64_t repeats = 1) {
    return values_.remote_buffer(std::move(name), row, repeats);
  }

  /// Returns the underlying graph of immutable tensors.
  [[nodiscard]] const compiler::Graph& values() const { return values_; }
  [[nodiscard]] Executable compile(const Machine& machine, const compiler::CompileOptions& options = {}) const {
    return compiler::compile(values_, machine, options);
  }

 private:
  compiler::Graph values_;
  std::deque<MutableGraph> graphs_;
  std::set<std::string> programs_ = {"main"};
};

}  // namespace ipusim::inplace
