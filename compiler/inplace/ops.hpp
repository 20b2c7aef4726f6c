#pragma once

/// @file
/// The operations of an Ir; docs/graphs.md is the manual. One whose name ends in an underscore works in place, and
/// returns an alias. The others give new tensors. All throw InputError, naming the caller's line, if their operands do
/// not fit.

#include "compiler/gradient/gradients.hpp"
#include "compiler/inplace/mutable_graph.hpp"
#include "compiler/ops/collectives.hpp"

namespace ipusim::inplace {

/// A tensor, or a number that takes the type of the tensor beside it.
struct Operand {
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(MutableTensor value, Where made = {}) : tensor(std::move(value)), where(std::move(made)) {}
  Operand(double value, Where made = {}) : number(value), where(std::move(made)) {}
  // NOLINTEND(google-explicit-constructor)

  MutableTensor tensor;
  double number = 0;
  /// For operators, which can have no default arguments.
  Where where;
};

/// A number, or one for each of several axes. Any may be left out.
struct PerAxis : std::vector<std::optional<int64_t>> {
  PerAxis() = default;
  PerAxis(int64_t one) : vector{one} {}  // NOLINT(google-explicit-constructor)
  PerAxis(std::initializer_list<value_type> all) : vector(all) {}
};

namespace ops {

/// A function of immutable tensors, written with the operators of compiler/ops/.
using Formula = std::function<compiler::Tensor(const compiler::Tensors&)>;
/// Adds any formula as one named operation, such as a convolution, a reduction or random numbers.
MutableTensor apply(const std::string& name, const MutableTensors& inputs, const Formula& formula,
                    const Where& where = {});

// Making tensors.

/// Returns a new tensor of zeros.
MutableTensor init(MutableGraph& graph, const Shape& shape, DataType type, const std::string& name = {},
                   const Where& where = {});
MutableTensor constant(MutableGraph& graph, const HostTensor& value, const std::string& name = {},
                       const Where& where = {});
/// Declares a tensor that keeps its value between runs, and that the host can read and write by name.
MutableTensor variable(MutableGraph& graph, const HostTensor& initial, const std::string& name,
                       const Where& where = {});

// Arithmetic. Operands need equal types, and broadcast as in NumPy.

MutableTensor add(const Operand& a, const Operand& b, const Where& where = {});
MutableTensor sub(const Operand& a, const Operand& b, const Where& where = {});
MutableTensor mul(const Operand& a, const Operand& b, const Where& where = {});
MutableTensor div(const Operand& a, const Operand& b, const Where& where = {});
MutableTensor equal(const Operand& a, const Operand& b, const Where& where = {});
MutableTensor less(const Operand& a, const Operand& b, const Where& where = {});
MutableTensor minimum(const Operand& a, const Operand& b, const Where& where = {});
MutableTensor maximum(const Operand& a, const Operand& b, const Where& where = {});
MutableTensor add_(const MutableTensor& t, const Operand& b, const Where& where = {});
MutableTensor sub_(const MutableTensor& t, const Operand& b, const Where& where = {});
MutableTensor mul_(const MutableTensor& t, const Operand& b, const Where& where = {});
MutableTensor div_(const MutableTensor& t, const Operand& b, const Where& where = {});
MutableTensor logical_not(const MutableTensor& t, const Where& where = {});
MutableTensor gelu(const MutableTensor& t, const Where& where = {});
MutableTensor relu(const MutableTensor& t, const Where& where = {});
MutableTensor sigmoid(const MutableTensor& t, const Where& where = {});
MutableTensor tanh(const MutableTensor& t, const Where& where = {});
MutableTensor exp(const MutableTensor& t, const Where& where = {});
MutableTensor log(const MutableTensor& t, const Where& where = {});
MutableTensor sqrt(const MutableTensor& t, const Where& where = {});
/// Returns the value of `t`, through which no gradient flows.
MutableTensor detach(const MutableTensor& t, const Where& where = {});
MutableTensor matmul(const MutableTensor& a, const MutableTensor& b, const Where& where = {});
MutableTensor cast(const MutableTensor& t, DataType type, const Where& where = {});
MutableTensor softmax(const MutableTensor& t, int64_t axis, const Where& where = {});
/// Sums over the axes, which the result does not have.
MutableTensor sum(const MutableTensor& t, const Shape& axes, const Where& where = {});
MutableTensor mean(const MutableTensor& t, const Shape& axes, const Where& where = {});
/// Sets `t` to (t + increment) mod modulus, which lies from 0 up to the modulus.
MutableTensor increment_mod_(const MutableTensor& t, double increment, double modulus, const Where& where = {});
/// Overwrites `t` with the value of `x`.
MutableTensor copy_var_update_(const MutableTensor& t, const MutableTensor& x, const Where& where = {});
/// Updates a running mean: t = (step * t + x) / (step + 1). The types may differ, and the step is not advanced.
MutableTensor accumulate_mean_(const MutableTensor& t, const MutableTensor& x, const Operand& step,
                               const Where& where = {});

/// The gradients of a loss of one float, with respect to what each of `inputs` holds now.
MutableTensors gradients(const MutableTensor& loss, const MutableTensors& inputs,
                         const compiler::GradientOptions& options = {}, const Where& where = {});

// Rearranging and indexing.

/// Returns the same elements with another shape. One extent may be -1, and is then inferred.
MutableTensor reshape(const MutableTensor& t, const Shape& shape, const Where& where = {});
MutableTensor reshape_(const MutableTensor& t, const Shape& shape, const Where& where = {});
/// Permutes the axes. By default it reverses them.
MutableTensor transpose(const MutableTensor& t, const std::optional<Shape>& permutation = {}, const Where& where = {});
MutableTensor transpose_(const MutableTensor& t, const std::optional<Shape>& permutation = {}, const Where& where = {});
/// Slices by Python's rules. Without `axis`, the bounds apply to the first axes.
MutableTensor slice(const MutableTensor& t, const PerAxis& start = {}, const PerAxis& stop = {},
                    const PerAxis& step = {}, const PerAxis& axis = {}, const Where& where = {});
MutableTensor slice_(const MutableTensor& t, const PerAxis& start = {}, const PerAxis& stop = {},
                     const PerAxis& step = {}, const PerAxis& axis = {}, const Where& where = {});
MutableTensor detach_(const MutableTensor& t, const Where& where = {});
/// Splits an axis into `parts` equal parts.
MutableTensors split(const MutableTensor& t, int64_t parts, int64_t axis = 0, const Where& where = {});
/// Splits an axis into parts of these sizes.
MutableTensors split(const MutableTensor& t, const Shape& sizes, int64_t axis = 0, const Where& where = {});
MutableTensor concat(const MutableTensors& parts, int64_t axis = 0, const Where& where = {});
/// Returns `sizes[i]` elements from `index[i]` along each `axes[i]`. An overrun stops the run. Gradients are right
/// whether or not slices overlap, so `no_overlap` changes nothing.
MutableTensor dynamic_slice(const MutableTensor& t, const MutableTensor& index, const Shape& axes, const Shape& sizes,
                            bool no_overlap = false, const Where& where = {});
/// Returns `t` with `update` in place of the part that `dynamic_slice` would give.
MutableTensor dynamic_update(const MutableTensor& t, const MutableTensor& index, const MutableTensor& update,
                             const Shape& axes, const Shape& sizes, bool no_overlap = false, const Where& where = {});
MutableTensor dynamic_update_(const MutableTensor& t, const MutableTensor& index, const MutableTensor& update,
                              const Shape& axes, const Shape& sizes, bool no_overlap = false, const Where& where = {});
/// Picks slices along an axis, as NumPy's `take` does. The proportion bounds the share of a tile's memory that it uses
/// at a time.
MutableTensor gather(const MutableTensor& t, const MutableTensor& indices, int64_t axis = 0,
                     std::optional<double> available_memory_proportion = {}, const Where& where = {});
/// As `gather`, with the table laid out so that a matmul with its transpose can use it in place.
MutableTensor tied_gather(const MutableTensor& t, const MutableTensor& indices, int64_t axis = 0,
                          std::optional<double> available_memory_proportion = {}, const Where& where = {});

// Moving data. Offsets are by default 0, and the buffer is the default one for the row's type.

MutableTensor host_load(MutableGraph& graph, Stream stream, const Where& where = {});
void host_store(Stream stream, const MutableTensor& t, const Where& where = {});
/// Stores `t` in a remote buffer at the row `offset`. By default that is row 0 of the default buffer for its type.
void remote_store(const MutableTensor& t, const MutableTensor& offset = {},
                  std::optional<RemoteBufferHandle> buffer = {}, const Where& where = {});
/// Loads from a remote buffer, with the defaults of `remote_store`. `t` gives only the type of the result.
MutableTensor remote_load(const MutableTensor& t, const MutableTensor& offset = {},
                          std::optional<RemoteBufferHandle> buffer = {}, const Where& where = {});
MutableTensor remote_load_(const MutableTensor& t, const MutableTensor& offset = {},
                           std::optional<RemoteBufferHandle> buffer = {}, const Where& where = {});
/// Returns a copy on another chip of the replica. `source` must be given if `t` is on no particular chip, as with a
/// constant.
MutableTensor ipu_copy(const MutableTensor& t, int64_t destination, std::optional<int64_t> source = {},
                       const Where& where = {});
/// Returns a copy on the I/O tiles within `io_tiles`, and otherwise on the compute tiles.
MutableTensor io_tile_copy(const MutableTensor& t, const Where& where = {});
MutableTensor replicated_all_reduce(const MutableTensor& t, compiler::CollectiveOperator op = {},
                                    compiler::CommGroup group = {}, const Where& where = {});
MutableTensor replicated_reduce_scatter(const MutableTensor& t, compiler::CollectiveOperator op = {},
                                        compiler::CommGroup group = {}, const Where& where = {});
MutableTensor replicated_all_gather(const MutableTensor& t, compiler::CommGroup group = {}, const Where& where = {});

// Subgraphs, called from `graph`.

/// Adds to `graph` a call of the subgraph `callee`, and returns its outputs.
MutableTensors call(MutableGraph& graph, MutableGraph& callee, const MutableTensors& inputs, const Where& where = {});
/// Runs the subgraph `body` `count` times. Its outputs become its first inputs in the next iteration. Returns their
/// last values, which after no iteration are those given.
MutableTensors repeat(MutableGraph& graph, MutableGraph& body, const Operand& count, const MutableTensors& inputs,
                      const Where& where = {});
/// As `repeat`, for as long as the subgraph `condition` gives true. That takes the same inputs, gives one bool, and is
/// tested before each iteration.
MutableTensors while_loop(MutableGraph& graph, MutableGraph& condition, MutableGraph& body,
                          const MutableTensors& inputs, const Where& where = {});
/// Calls one of two subgraphs, each with its own inputs, and returns the outputs of the one that runs.
MutableTensors conditional(const MutableTensor& condition, MutableGraph& if_true, MutableGraph& if_false,
                           const MutableTensors& true_inputs, const MutableTensors& false_inputs,
                           const Where& where = {});

}  // namespace ops

inline MutableTensor operator+(const Operand& a, const Operand& b) { return ops::add(a, b, a.where); }
inline MutableTensor operator-(const Operand& a, const Operand& b) { return ops::sub(a, b, a.where); }
inline MutableTensor operator*(const Operand& a, const Operand& b) { return ops::mul(a, b, a.where); }
inline MutableTensor operator/(const Operand& a, const Operand& b) { return ops::div(a, b, a.where); }

}  // namespace ipusim::inplace
