#pragma once

// The operations of an Ir; docs/graphs.md is the manual. One whose name ends in an underscore works in place, and
// returns an alias. The others give new tensors. All throw InputError, naming the caller's line, if their operands do
// not fit.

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

/// Any formula over the functions of compiler/ops/, as one operation: convolutions, reductions, random numbers.
using Formula = std::function<compiler::Tensor(const compiler::Tensors&)>;
MutableTensor apply(const std::string& name, const MutableTensors& inputs, const Formula& formula,
                    const Where& where = {});

// Making tensors.

/// A tensor of zeros.
MutableTensor init(MutableGraph& graph, const Shape& shape, DataType type, const std::string& name = {},
                   const Where& where = {});
MutableTensor constant(MutableGraph& graph, const HostTensor& value, const std::string& name = {},
                       const Where& where = {});
/// It keeps its value between runs, and the host can read and write it by name.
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
MutableTensor detach(const MutableTensor& t, const Where& where = {});
MutableTensor matmul(const MutableTensor& a, const MutableTensor& b, const Where& where = {});
MutableTensor cast(const MutableTensor& t, DataType type, const Where& where = {});
MutableTensor softmax(const MutableTensor& t, int64_t axis, const Where& where = {});
/// The result does not have the reduced axes.
MutableTensor sum(const MutableTensor& t, const Shape& axes, const Where& where = {});
MutableTensor mean(const MutableTensor& t, const Shape& axes, const Where& where = {});
/// (t + increment) mod modulus, from 0 up to the modulus.
MutableTensor increment_mod_(const MutableTensor& t, double increment, double modulus, const Where& where = {});
MutableTensor copy_var_update_(const MutableTensor& t, const MutableTensor& x, const Where& where = {});
/// t = (step * t + x) / (step + 1). The types may differ, and the step is not advanced.
MutableTensor accumulate_mean_(const MutableTensor& t, const MutableTensor& x, const Operand& step,
                               const Where& where = {});

/// The gradients of a loss of one float, with respect to what each of `inputs` holds now.
MutableTensors gradients(const MutableTensor& loss, const MutableTensors& inputs,
                         const compiler::GradientOptions& options = {}, const Where& where = {});

// Rearranging and indexing.

/// One extent may be -1.
MutableTensor reshape(const MutableTensor& t, const Shape& shape, const Where& where = {});
MutableTensor reshape_(const MutableTensor& t, const Shape& shape, const Where& where = {});
/// By default it reverses the axes.
MutableTensor transpose(const MutableTensor& t, const std::optional<Shape>& permutation = {}, const Where& where = {});
MutableTensor transpose_(const MutableTensor& t, const std::optional<Shape>& permutation = {}, const Where& where = {});
/// By Python's rules. The axes are by default the first ones.
MutableTensor slice(const MutableTensor& t, const PerAxis& start = {}, const PerAxis& stop = {},
                    const PerAxis& step = {}, const PerAxis& axis = {}, const Where& where = {});
MutableTensor slice_(const MutableTensor& t, const PerAxis& start = {}, const PerAxis& stop = {},
                     const PerAxis& step = {}, const PerAxis& axis = {}, const Where& where = {});
MutableTensor detach_(const MutableTensor& t, const Where& where = {});
/// Into so many equal parts, or into parts of these sizes.
MutableTensors split(const MutableTensor& t, int64_t parts, int64_t axis = 0, const Where& where = {});
MutableTensors split(const MutableTensor& t, const Shape& sizes, int64_t axis = 0, const Where& where = {});
MutableTensor concat(const MutableTensors& parts, int64_t axis = 0, const Where& where = {});
/// `sizes[i]` elements from `index[i]` along `axes[i]`. An overrun stops the run. Gradients are right whether or not
/// slices overlap, so `no_overlap` changes nothing.
MutableTensor dynamic_slice(const MutableTensor& t, const MutableTensor& index, const Shape& axes, const Shape& sizes,
                            bool no_overlap = false, const Where& where = {});
MutableTensor dynamic_update(const MutableTensor& t, const MutableTensor& index, const MutableTensor& update,
                             const Shape& axes, const Shape& sizes, bool no_overlap = false, const Where& where = {});
MutableTensor dynamic_update_(const MutableTensor& t, const MutableTensor& index, const MutableTensor& update,
                              const Shape& axes, const Shape& sizes, bool no_overlap = false, const Where& where = {});
/// NumPy's `take`. The proportion, of a tile's memory, bounds what it takes at a time.
MutableTensor gather(const MutableTensor& t, const MutableTensor& indices, int64_t axis = 0,
                     std::optional<double> available_memory_proportion = {}, const Where& where = {});
/// Lays the table out so that a matmul with its transpose can use it where it is.
MutableTensor tied_gather(const MutableTensor& t, const MutableTensor& indices, int64_t axis = 0,
                          std::optional<double> available_memory_proportion = {}, const Where& where = {});

// Moving data. Offsets are by default 0, and the buffer is the default one for the row's type.

MutableTensor host_load(MutableGraph& graph, Stream stream, const Where& where = {});
void host_store(Stream stream, const MutableTensor& t, const Where& where = {});
void remote_store(const MutableTensor& t, const MutableTensor& offset = {},
                  std::optional<RemoteBufferHandle> buffer = {}, const Where& where = {});
/// `t` only gives the type.
MutableTensor remote_load(const MutableTensor& t, const MutableTensor& offset = {},
                          std::optional<RemoteBufferHandle> buffer = {}, const Where& where = {});
MutableTensor remote_load_(const MutableTensor& t, const MutableTensor& offset = {},
                           std::optional<RemoteBufferHandle> buffer = {}, const Where& where = {});
/// A copy on another chip of the replica. The source must be given if `t` has no chip, as a constant has not.
MutableTensor ipu_copy(const MutableTensor& t, int64_t destination, std::optional<int64_t> source = {},
                       const Where& where = {});
/// A copy on the I/O tiles within `io_tiles`, and otherwise on the compute tiles.
MutableTensor io_tile_copy(const MutableTensor& t, const Where& where = {});
MutableTensor replicated_all_reduce(const MutableTensor& t, compiler::CollectiveOperator op = {},
                                    compiler::CommGroup group = {}, const Where& where = {});
MutableTensor replicated_reduce_scatter(const MutableTensor& t, compiler::CollectiveOperator op = {},
                                        compiler::CommGroup group = {}, const Where& where = {});
MutableTensor replicated_all_gather(const MutableTensor& t, compiler::CommGroup group = {}, const Where& where = {});

// Subgraphs, called from `graph`.

MutableTensors call(MutableGraph& graph, MutableGraph& callee, const MutableTensors& inputs, const Where& where = {});
/// The body's outputs become its first inputs. Returns their last values, which after no iteration are those given.
MutableTensors repeat(MutableGraph& graph, MutableGraph& body, const Operand& count, const MutableTensors& inputs,
                      const Where& where = {});
/// `condition` takes the same inputs, gives one bool, and is tested before each iteration.
MutableTensors while_loop(MutableGraph& graph, MutableGraph& condition, MutableGraph& body,
                          const MutableTensors& inputs, const Where& where = {});
MutableTensors conditional(const MutableTensor& condition, MutableGraph& if_true, MutableGraph& if_false,
                           const MutableTensors& true_inputs, const MutableTensors& false_inputs,
                           const Where& where = {});

}  // namespace ops

inline MutableTensor operator+(const Operand& a, const Operand& b) { return ops::add(a, b, a.where); }
inline MutableTensor operator-(const Operand& a, const Operand& b) { return ops::sub(a, b, a.where); }
inline MutableTensor operator*(const Operand& a, const Operand& b) { return ops::mul(a, b, a.where); }
inline MutableTensor operator/(const Operand& a, const Operand& b) { return ops::div(a, b, a.where); }

}  // namespace ipusim::inplace
