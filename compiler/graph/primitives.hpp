#pragma once

/// @file
/// The few operations that a graph is made of. Everything else is written in terms of them.

#include <array>
#include <variant>

#include "compiler/graph/directives.hpp"
#include "compiler/graph/replica_group.hpp"
#include "compiler/graph/scalar_op.hpp"
#include "runtime/executable/step_map.hpp"
#include "runtime/tensor/tensor.hpp"

namespace ipusim::compiler {

using ipusim::to_string;

/// The index of a node in Module::nodes.
using NodeId = uint32_t;

/// A tensor whose value is given when the graph is built. An int32 constant may hold int64 data, for shape arithmetic.
/// It is narrowed only if it reaches the device.
struct Constant {
  static constexpr std::string_view name = "constant";
  HostTensor value;
  /// Other constants were worked out from this one.
  bool folded = false;
  /// The host may replace it, so even a single element is stored and is no literal.
  bool weight = false;
  /// Its place among the module's weights, once the compiler has numbered them.
  int32_t source = -1;
};

/// A view: result[i...] is element `offset` + sum(i * stride) of the input, taken as flat and row-major.
/// Reshapes, transposes, slices, broadcasts and sliding windows are all this.
struct Strided {
  static constexpr std::string_view name = "view";
  int64_t offset;
  Shape strides;
};

/// A view of the inputs, concatenated along `axis`.
struct Concat {
  static constexpr std::string_view name = "concat";
  size_t axis;
};

/// A formula over inputs of the result's shape. The last step's value is the result. A step on floats computes in
/// float32 and rounds to its own type. After the pass `mix_precisions`, its operands may be floats of any types.
struct Elementwise {
  static constexpr std::string_view name = "elementwise";
  /// An operand of a step of the formula.
  struct Operand {
    /// Whether `index` names an earlier step. Otherwise it names an input of the node.
    bool is_step;
    uint32_t index;
  };
  /// One scalar operation of the formula, and the type of its result.
  struct Step {
    ScalarOp op;
    DataType type;
    /// Whether the operands are floats.
    bool floats;
    boost::container::small_vector<Operand, 3> operands;
    /// Whether the step raises no floating-point trap.
    bool quiet = false;
    /// Its result stands for an int64. The graph sets this from the directives.
    bool int64 = false;
    /// In a fused formula: the label of the node that it came from, for errors at run time.
    std::string label;
    /// A result beyond the range of its narrow float becomes the largest finite value of its sign.
    bool saturates = false;
  };
  std::vector<Step> steps;
};

/// Folds the axes that have extent 1 in the result with add, mul, min, max or bit_or. After the pass `mix_precisions`,
/// the input and the result may be floats of different types. The folding is then in float32.
struct Reduce {
  static constexpr std::string_view name = "reduce";
  ScalarOp op;
  /// What is folded: this formula over the inputs, which have one shape, or the only input if it has no steps. Only
  /// the pass that fuses element-wise operations gives it any.
  Elementwise terms;
};

/// How quantised numbers are stored along one axis.
struct Coding {
  /// A byte has two signed 4-bit codes, the first in its low bits, so the codes' axis is half as long.
  bool packed = false;
  /// The number of neighbouring codes that share a scale and a zero point. The last group may be short. With 0, the
  /// whole axis is one group.
  int64_t group = 0;
  /// Whether zero points, and then scales, follow the codes among a node's inputs. They have the codes' rank, and their
  /// extents along the other axes.
  bool shifted = false;
  bool scaled = false;
};

/// A grouped convolution without padding, of which a batched matmul is the case of one axis and a kernel of 1:
/// [groups, batch, space..., channels] with [groups, kernel..., channels, features] gives
/// [groups, batch, positions..., features]: as float32 or, with float16 partial sums, as float16.
///
/// After the pass `narrow_products`, the operands may have different types, and the weights may be the codes of a
/// Dequantize, which its zero points and scales then follow.
struct Contraction {
  static constexpr std::string_view name = "contraction";
  Shape strides;
  Shape dilations;
  /// How the weights are quantised, along the axis of the channels.
  Coding weights;
  /// Each of the two operands, if its elements are bytes, stands for its value times 2 to this power.
  std::array<int32_t, 2> exponents{};
};

/// Gives (codes - zero points) * scales. It is never folded, and none is left after the pass `expand_dequantization`.
struct Dequantize {
  static constexpr std::string_view name = "dequantize";
  size_t axis = 0;
  Coding coding;
};

/// Picks rows of a table, which are its slices along `axis`, by int32 indices. Negative indices count from the end;
/// others out of range stop the run. The indices are a vector, or else have the table's rank. Then each of their other
/// axes has extent 1, or the table's extent if every position along it has indices of its own.
struct Gather {
  static constexpr std::string_view name = "gather";
  /// Whether negative indices count from the end. If false, they are out of range.
  bool wraps = true;
  /// The matrix is laid out so that a matmul with its transpose can use it in place.
  bool tied = false;
  /// The share of a tile's memory that it may take, or 0 for the compiler's choice.
  double memory_proportion = 0;
  size_t axis = 0;
};

/// Takes a table, indices as Gather's, and a row for each. Gives the table with each of those in turn folded into
/// the row that it names: by add, mul, min or max, or in its place by cast.
struct Scatter {
  static constexpr std::string_view name = "scatter";
  ScalarOp op;
  bool wraps = true;
  size_t axis = 0;
};

/// Takes a matrix, and gives [planes, rows, k]: the first k elements of each row after a stable sort, in which a NaN is
/// greater than any number. The result is float32 for floats, and otherwise int32. Plane 0 has the elements. The other
/// planes have their positions in the row, as digits of `digit_bits`, lowest first, so that float32 holds them exactly.
struct Sort {
  static constexpr std::string_view name = "sort";
  static constexpr int32_t digit_bits = 24;
  bool descending = false;
};

/// Random int32s from the tiles' generators, which its int32 input seeds.
struct RandomBits {
  static constexpr std::string_view name = "random_bits";
};

/// The value of its first input, with other derivatives. Further inputs come in pairs: a tensor of the result's type,
/// and the result's slope with respect to it, element by element.
struct Surrogate {
  static constexpr std::string_view name = "surrogate";
  /// It has the first input's own derivatives, and recomputation starts afresh from it.
  bool checkpoint = false;
};

/// Runs a user's vertex once for each row of its input matrices. Its fields are a span of each input's row, a span of
/// each part of the result's row, and then `words`. An input that has one row gives it to every vertex.
struct Codelet {
  static constexpr std::string_view name = "codelet";
  /// The symbol of its entry.
  std::string function;
  Shape parts;
  std::vector<uint32_t> words;
};

/// An argument of a function.
struct Parameter {
  static constexpr std::string_view name = "parameter";
  uint32_t index;
};

/// A result of the FunctionCall that is its input.
struct CallResult {
  static constexpr std::string_view name = "result";
  uint32_t index;
};

/// Copies its input from another chip of the replica. The compiler inserts these nodes.
struct ChipCopy {
  static constexpr std::string_view name = "chip_copy";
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

/// The base of the primitives that have side effects, and so are never moved or removed.
struct Effect {};

/// Stores its input in a variable.
struct Assign : Effect {
  static constexpr std::string_view name = "assign";
  uint32_t variable;
};

/// Reads the next item of a host-to-device stream.
struct HostLoad : Effect {
  static constexpr std::string_view name = "host_load";
  uint32_t stream;
};

/// Writes its input as the next item of a device-to-host stream.
struct HostStore : Effect {
  static constexpr std::string_view name = "host_store";
  uint32_t stream;
};

/// Loads rows of a remote buffer. It takes a vector of row numbers, and gives a matrix of those rows.
struct RemoteLoad : Effect {
  static constexpr std::string_view name = "remote_load";
  uint32_t buffer;
};

/// Stores rows in a remote buffer. It takes a vector of row numbers, and a matrix of the rows.
struct RemoteStore : Effect {
  static constexpr std::string_view name = "remote_store";
  uint32_t buffer;
};

/// Calls one of the graph's functions with its inputs.
struct FunctionCall : Effect {
  static constexpr std::string_view name = "call";
  uint32_t function;
};

/// What a FunctionCall becomes when its function is outlined: it runs the scope that has this number.
/// A call of a shared layer has as inputs all the nodes outside the scope that the scope uses. The scope itself names
/// those of the first call. Where a later call has another input, both are weights with one layout, and the later one
/// is read in place of the first.
struct Invoke : Effect {
  static constexpr std::string_view name = "invoke";
  uint32_t function;
  /// Likewise the remote buffers that a shared layer uses, in the order of their first uses.
  std::vector<uint32_t> remote_buffers;
};

/// Seeds every tile's generator from its int32 input.
struct SeedTiles : Effect {
  static constexpr std::string_view name = "seed_tiles";
};

/// One end of a ChipCopy, in the module of one chip. With an input it sends that, and otherwise it receives.
struct LinkTransfer : Effect {
  static constexpr std::string_view name = "link_transfer";
  uint32_t peer;
  uint32_t tag;
  /// The replica's chips that share the sync, in ascending order.
  std::vector<uint32_t> chips;
};

/// Opens a scope, which the matching End closes. Tensors made in a scope cannot be used after it.
struct Begin : Effect {
  static constexpr std::string_view name = "begin";
  enum class Kind {
    program,   ///< Named by the node's label.
    repeat,    ///< Runs `count` times, or as often as its int32 input says.
    loop,      ///< Runs until an ExitUnless leaves it.
    branch,    ///< Runs if its bool input is true.
    passes,    ///< Runs in `count` iterations, from `first`, of the enclosing repeat, whose count is known.
    function,  ///< Runs at each Invoke of the number `first`, and not where it stands.
  };
  Kind kind;
  int32_t count = 0;
  int32_t first = 0;
  /// For a repeat: whether its iterations may overlap, each on its own chip.
  bool pipelined = false;
};

/// Leaves the enclosing loop if its bool input is false.
struct ExitUnless : Effect {
  static constexpr std::string_view name = "exit_unless";
};

/// Closes the scope that the matching Begin opened.
struct End : Effect {
  static constexpr std::string_view name = "end";
};

/// The operation that a node performs, with its attributes.
using Primitive = std::variant<Constant, Strided, Concat, Elementwise, Reduce, Contraction, Gather, ReplicaConstant,
                               Collective, Read, Assign, HostLoad, HostStore, RemoteLoad, RemoteStore, Begin,
                               ExitUnless, End, Scatter, RandomBits, Surrogate, Parameter, CallResult, ChipCopy,
                               FunctionCall, Invoke, SeedTiles, LinkTransfer, Codelet, Sort, Dequantize>;

/// The nodes of one operation share its Origin. It is null if nothing is known but their label.
using SharedOrigin = std::shared_ptr<const Origin>;

/// One operation of a module: a primitive, its inputs and the type of its result.
struct Node {
  Primitive op;
  std::vector<NodeId> inputs;
  /// The type of the node's value on the device. A node without a value has an empty tensor type.
  TensorType type;
  /// The name by which messages refer to the node.
  std::string label;
  uint32_t scope = 0;
  /// Its value can be worked out while compiling.
  bool known = false;
  /// How and where the node runs. Its chip has been chosen, unless the node is `known` or in a function.
  Directives directives;
  /// A transfer that waits for the next one, and shares its sync.
  bool shares_sync = false;
  /// In the function that repeated layers share: the label and origin of the node that it stands for in each call.
  std::vector<std::pair<std::string, SharedOrigin>> call_labels;
  /// For profiles. Unlike the label, it never becomes part of the tiles' code, so layers can be shared whatever it is.
  SharedOrigin origin;

  [[nodiscard]] int32_t chip() const { return directives.chip; }
  /// Its int32 value stands for an int64.
  [[nodiscard]] bool is_int64() const { return directives.integers == Integers::int64; }

  /// Returns the node's primitive if that is an `Op`, and otherwise null.
  template <typename Op>
  [[nodiscard]] const Op* as() const {
    return std::get_if<Op>(&op);
  }
  [[nodiscard]] bool is_view() const { return as<Strided>() != nullptr || as<Concat>() != nullptr; }
  /// Returns whether the node is a view or a constant, which takes no step of its own at run time.
  [[nodiscard]] bool is_free() const { return is_view() || as<Constant>() != nullptr; }
  [[nodiscard]] bool is_control() const {
    return as<Begin>() != nullptr || as<End>() != nullptr || as<ExitUnless>() != nullptr || as<Invoke>() != nullptr;
  }
  [[nodiscard]] bool has_effect() const {
    return std::visit([]<typename Op>(const Op&) { return std::is_base_of_v<Effect, Op>; }, op);
  }
};

}  // namespace ipusim::compiler
