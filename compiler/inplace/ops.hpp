#pragma once

// The operations of an Ir; docs/graphs.md is the manual. One whose name ends in an underscore works in place, and
// returns an alias. The others give new tensors. All throw InputError, naming the caller's line, if their operands do
// not fit.

#include "compiler/gradient/gradients.hpp"
#include "compiler/inplace/graph.hpp"
#include "compiler/ops/collectives.hpp"

namespace ipusim::ir {

/// A tensor, or a number that takes the type of the tensor beside it.
struct Operand {
  // NOLINTBEGIN(google-explicit-constructor)
  Operand(Tensor value, Where made = {}) : tensor(std::move(value)), where(std::move(made)) {}
  Operand(double value, Where made = {}) : number(value), where(std::move(made)) {}
  // NOLINTEND(google-explicit-constructor)

  Tensor tensor;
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

/// Any formula over the functions of compiler/graph/, as one operation: convolutions, reductions, random numbers.
using Formula = std::function<compiler::Tensor(const compiler::Tensors&)>;
Tensor apply(const std::string& name, const Tensors& inputs, const Formula& formula, const Where& where = {});

// Tensors.

/// Zeros.
Tensor init(Graph& graph, const Shape& shape, DataType type, const std::string& name = {}, const Where& where = {});
Tensor constant(Graph& graph, const HostTensor& value, const std::string& name = {}, const Where& where = {});
/// It keeps its value between runs, and the host can read and write it by name.
Tensor variable(Graph& graph, const HostTensor& initial, const std::string& name, const Where& where = {});

// Arithmetic. Operands need equal types, and broadcast as in NumPy.

Tensor add(const Operand& a, const Operand& b, const Where& where = {});
Tensor sub(const Operand& a, const Operand& b, const Where& where = {});
Tensor mul(const Operand& a, const Operand& b, const Where& where = {});
Tensor div(const Operand& a, const Operand& b, const Where& where = {});
Tensor equal(const Operand& a, const Operand& b, const Where& where = {});
Tensor less(const Operand& a, const Operand& b, const Where& where = {});
Tensor minimum(const Operand& a, const Operand& b, const Where& where = {});
Tensor maximum(const Operand& a, const Operand& b, const Where& where = {});
Tensor add_(const Tensor& t, const Operand& b, const Where& where = {});
Tensor sub_(const Tensor& t, const Operand& b, const Where& where = {});
Tensor mul_(const Tensor& t, const Operand& b, const Where& where = {});
Tensor div_(const Tensor& t, const Operand& b, const Where& where = {});
Tensor logical_not(const Tensor& t, const Where& where = {});
Tensor gelu(const Tensor& t, const Where& where = {});
Tensor relu(const Tensor& t, const Where& where = {});
Tensor sigmoid(const Tensor& t, const Where& where = {});
Tensor tanh(const Tensor& t, const Where& where = {});
Tensor exp(const Tensor& t, const Where& where = {});
Tensor log(const Tensor& t, const Where& where = {});
Tensor sqrt(const Tensor& t, const Where& where = {});
Tensor detach(const Tensor& t, const Where& where = {});
Tensor matmul(const Tensor& a, const Tensor& b, const Where& where = {});
Tensor cast(const Tensor& t, DataType type, const Where& where = {});
Tensor softmax(const Tensor& t, int64_t axis, const Where& where = {});
/// The axes go.
Tensor sum(const Tensor& t, const Shape& axes, const Where& where = {});
Tensor mean(const Tensor& t, const Shape& axes, const Where& where = {});
/// (t + increment) mod modulus, from 0 up to the modulus.
Tensor increment_mod_(const Tensor& t, double increment, double modulus, const Where& where = {});
Tensor copy_var_update_(const Tensor& t, const Tensor& x, const Where& where = {});
/// t = (step * t + x) / (step + 1). The types may differ, and the step is not advanced.
Tensor accumulate_mean_(const Tensor& t, const Tensor& x, const Operand& step, const Where& where = {});

/// Of one float, with respect to what each of `inputs` holds now.
Tensors gradients(const Tensor& loss, const Tensors& inputs, const compiler::GradientOptions& options = {},
                  const Where& where = {});

// Rearranging and indexing.

/// One extent may be -1.
Tensor reshape(const Tensor& t, const Shape& shape, const Where& where = {});
Tensor reshape_(const Tensor& t, const Shape& shape, const Where& where = {});
/// By default it reverses the axes.
Tensor transpose(const Tensor& t, const std::optional<Shape>& permutation = {}, const Where& where = {});
Tensor transpose_(const Tensor& t, const std::optional<Shape>& permutation = {}, const Where& where = {});
/// By Python's rules. The axes are by default the first ones.
Tensor slice(const Tensor& t, const PerAxis& start = {}, const PerAxis& stop = {}, const PerAxis& step = {},
             const PerAxis& axis = {}, const Where& where = {});
Tensor slice_(const Tensor& t, const PerAxis& start = {}, const PerAxis& stop = {}, const PerAxis& step = {},
              const PerAxis& axis = {}, const Where& where = {});
Tensor detach_(const Tensor& t, const Where& where = {});
/// Into so many equal parts, or into parts of these sizes.
Tensors split(const Tensor& t, int64_t parts, int64_t axis = 0, const Where& where = {});
Tensors split(const Tensor& t, const Shape& sizes, int64_t axis = 0, const Where& where = {});
Tensor concat(const Tensors& parts, int64_t axis = 0, const Where& where = {});
/// `sizes[i]` elements from `index[i]` along `axes[i]`. An overrun stops the run. Gradients are right whether or not
/// slices overlap, so `no_overlap` changes nothing.
Tensor dynamic_slice(const Tensor& t, const Tensor& index, const Shape& axes, const Shape& sizes,
                     bool no_overlap = false, const Where& where = {});
Tensor dynamic_update(const Tensor& t, const Tensor& index, const Tensor& update, const Shape& axes, const Shape& sizes,
                      bool no_overlap = false, const Where& where = {});
Tensor dynamic_update_(const Tensor& t, const Tensor& index, const Tensor& update, const Shape& axes,
                       const Shape& sizes, bool no_overlap = false, const Where& where = {});
/// NumPy's `take`. The proportion, of a tile's memory, bounds what it takes at a time.
Tensor gather(const Tensor& t, const Tensor& indices, int64_t axis = 0,
              std::optional<double> available_memory_proportion = {}, const Where& where = {});
/// Lays the table out so that a matmul with its transpose can use it where it is.
Tensor tied_gather(const Tensor& t, const Tensor& indices, int64_t axis = 0,
                   std::optional<double> available_memory_proportion = {}, const Where& where = {});

// Moving data. Offsets are by default 0, and the buffer is the default one for the row's type.

Tensor host_load(Graph& graph, Stream stream, const Where& where = {});
void host_store(Stream stream, const Tensor& t, const Where& where = {});
void remote_store(const Tensor& t, const Tensor& offset = {}, std::optional<RemoteBufferHandle> buffer = {},
                  const Where& where = {});
/// `t` only gives the type.
Tensor remote_load(const Tensor& t, const Tensor& offset = {}, std::optional<RemoteBufferHandle> buffer = {},
                   const Where& where = {});
Tensor remote_load_(const Tensor& t, const Tensor& offset = {}, std::optional<RemoteBufferHandle> buffer = {},
                    const Where& where = {});
/// A copy on another chip of the replica. The source must be given if `t` has no chip, as a constant has not.
Tensor ipu_copy(const Tensor& t, int64_t destination, std::optional<int64_t> source = {}, const Where& where = {});
/// A copy on the I/O tiles within `io_tiles`, and otherwise on the compute tiles.
Tensor io_tile_copy(const Tensor& t, const Where& where = {});
Tensor replicated_all_reduce(const Tensor& t, compiler::CollectiveOperator op = {}, compiler::CommGroup group = {},
                             const Where& where = {});
Tensor replicated_reduce_scatter(const Tensor& t, compiler::CollectiveOperator op = {}, compiler::CommGroup group = {},
                                 const Where& where = {});
Tensor replicated_all_gather(const Tensor& t, compiler::CommGroup group = {}, const Where& where = {});

// Subgraphs, called from `graph`.

Tensors call(Graph& graph, Graph& callee, const Tensors& inputs, const Where& where = {});
/// The body's outputs become its first inputs. Returns their last values, which after no pass are those given.
Tensors repeat(Graph& graph, Graph& body, const Operand& count, const Tensors& inputs, const Where& where = {});
/// `condition` takes the same inputs, gives one bool, and is tested before each pass.
Tensors while_loop(Graph& graph, Graph& condition, Graph& body, const Tensors& inputs, const Where& where = {});
Tensors conditional(const Tensor& condition, Graph& if_true, Graph& if_false, const Tensors& true_inputs,
                    const Tensors& false_inputs, const Where& where = {});

}  // namespace ops

inline Tensor operator+(const Operand& a, const Operand& b) { return ops::add(a, b, a.where); }
inline Tensor operator-(const Operand& a, const Operand& b) { return ops::sub(a, b, a.where); }
inline Tensor operator*(const Operand& a, const Operand& b) { return ops::mul(a, b, a.where); }
inline Tensor operator/(const Operand& a, const Operand& b) { return ops::div(a, b, a.where); }

}  // namespace ipusim::ir
