#pragma once

// The few operations that a graph is made of. Everything else is written in terms of them.

#include <variant>

#include "compiler/graph/replica_group.hpp"
#include "compiler/graph/scalar_op.hpp"
#include "runtime/tensor.hpp"

namespace ipusim::compiler {

using ipusim::to_string;

using NodeId = uint32_t;

/// An int32 constant may hold int64 data, for shape arithmetic. It is narrowed only if it reaches the device.
struct Constant {
  static constexpr std::string_view name = "constant";
  HostTensor value;
  /// Other constants were worked out from this one.
  bool folded = false;
};

/// A view: result[i...] is element `offset` + sum(i * stride) of the input, taken as flat and row-major.
/// Reshapes, transposes, slices, broadcasts and sliding windows are all this.
struct Strided {
  static constexpr std::string_view name = "view";
  int64_t offset;
  Shape strides;
};

/// A view of the inputs side by side.
struct Concat {
  static constexpr std::string_view name = "concat";
  size_t axis;
};

/// A formula over inputs of the result's shape. The last step's value is the result.
struct Elementwise {
  static constexpr std::string_view name = "elementwise";
  struct Operand {
    /// An earlier step, or else an input.
    bool is_step;
    uint32_t index;
  };
  struct Step {
    ScalarOp op;
    DataType type;
    /// Whether the operands are floats.
    bool floats;
    boost::container::small_vector<Operand, 3> operands;
  };
  std::vector<Step> steps;
};

/// Folds the axes that have extent 1 in the result with add, mul, min, max or bit_or.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  ScalarOp op;
};

/// A grouped convolution without padding, of which a batched matmul is the case of one axis and a kernel of 1:
/// [groups, batch, space..., channels] with [groups, kernel..., channels, features] gives the float32
/// [groups, batch, positions..., features].
struct Contraction {
  static constexpr std::string_view name = "contraction";
  Shape strides;
  Shape dilations;
};

/// Rows of a matrix, by a vector of int32. Negative indices count from the end; others out of range stop the run.
struct Gather {
  static constexpr std::string_view name = "gather";
};

/// An int32 scalar that has its own value in each replica.
struct ReplicaConstant {
  static constexpr std::string_view name = "replica_constant";
  std::vector<uint32_t> values;
};

/// Moves the rows of a matrix within groups of replicas. A matrix has one row, or one for each rank of the group.
struct Collective {
  static constexpr std::string_view name = "collective";
  enum class Kind {
    all_gather,  ///< Row j is rank j's only row.
    ring_all_gather,
    all_to_all,           ///< At rank i, row j is rank j's row i.
    ring_reduce_scatter,  ///< At rank i, the only row is every rank's row i, folded with `op`.
    permute,              ///< At rank i, the only row is that of rank `sources[i]`. Each rank is a source once.
  };
  Kind kind;
  ReplicaGroup group;
  ScalarOp op{};
  std::vector<uint32_t> sources;
};

/// A variable's value at this point of the program.
struct Read {
  static constexpr std::string_view name = "read";
  uint32_t variable;
};

/// These do something besides giving a value, and so are never moved or removed.
struct Effect {};

struct Assign : Effect {
  static constexpr std::string_view name = "assign";
  uint32_t variable;
};

struct HostLoad : Effect {
  static constexpr std::string_view name = "host_load";
  uint32_t stream;
};

struct HostStore : Effect {
  static constexpr std::string_view name = "host_store";
  uint32_t stream;
};

/// Takes a vector of row numbers, and gives a matrix of those rows.
struct RemoteLoad : Effect {
  static constexpr std::string_view name = "remote_load";
  uint32_t buffer;
};

/// Takes the row numbers and the matrix.
struct RemoteStore : Effect {
  static constexpr std::string_view name = "remote_store";
  uint32_t buffer;
};

/// Opens a scope, which the matching End closes. Tensors made in a scope cannot be used after it.
struct Begin : Effect {
  static constexpr std::string_view name = "begin";
  enum class Kind {
    program,  ///< Named by the node's label.
    repeat,   ///< Runs `count` times, or as often as its int32 input says.
    loop,     ///< Runs until an ExitUnless leaves it.
    branch,   ///< Runs if its bool input is true.
  };
  Kind kind;
  int32_t count = 0;
};

/// Leaves the enclosing loop if its bool input is false.
struct ExitUnless : Effect {
  static constexpr std::string_view name = "exit_unless";
};

struct End : Effect {
  static constexpr std::string_view name = "end";
};

using Primitive =
    std::variant<Constant, Strided, Concat, Elementwise, Reduce, Contraction, Gather, ReplicaConstant, Collective, Read,
                 Assign, HostLoad, HostStore, RemoteLoad, RemoteStore, Begin, ExitUnless, End>;

struct Node {
  Primitive op;
  std::vector<NodeId> inputs;
  /// Of its value, on the device. A node without a value has an empty one.
  TensorType type;
  /// Where it came from, for messages.
  std::string label;
  uint32_t scope = 0;
  /// Its value can be worked out while compiling.
  bool known = false;

  template <typename Op>
  [[nodiscard]] const Op* as() const {
    return std::get_if<Op>(&op);
  }
  [[nodiscard]] bool is_view() const { return as<Strided>() != nullptr || as<Concat>() != nullptr; }
  [[nodiscard]] bool has_effect() const {
    return std::visit([]<typename Op>(const Op&) { return std::is_base_of_v<Effect, Op>; }, op);
  }
};

}  // namespace ipusim::compiler
