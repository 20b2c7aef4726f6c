#pragma once

/// @file
/// Element-wise operations and reductions. Operands need equal types, and broadcast as in NumPy.

#include "compiler/ops/views.hpp"

namespace ipusim::compiler {

/// A tensor, or a number that takes the type of the tensors beside it.
struct Operand {
  Tensor tensor;
  double number = 0;

  // Implicit, so that formulas read as they do on paper.
  Operand(Tensor value) : tensor(value) {}  // NOLINT(google-explicit-constructor)
  Operand(double value) : number(value) {}  // NOLINT(google-explicit-constructor)
};

/// Applies a scalar operation element by element, as an Elementwise primitive of one step. ScalarOp::cast is a plain
/// copy here.
Tensor apply(ScalarOp op, std::initializer_list<Operand> operands);

/// Converts to another element type. From floats to integers it truncates and saturates at 32 bits, narrower integers
/// wrap, and as a bool anything but zero is true. A cast to int64 gives an int32 tensor that stands for one: a float
/// that does not fit in 32 bits is then an error.
Tensor cast(Tensor x, DataType type);

/// Converts to the type that a tile computes in: narrow floats become float32, and bytes and bools become int32.
inline Tensor widened(Tensor x) { return x.dtype() == computed_as(x.dtype()) ? x : cast(x, computed_as(x.dtype())); }
/// Returns the narrow float that `x` was widened from, or else `x` itself.
Tensor unwidened(Tensor x);
/// Rounds a value on the way through a formula to a narrow float, without a trap if it overflows. The compiler makes
/// one instruction of a float32 operation and the conversions around it, so `rounded_step(widened(x) * 0.1, x.dtype())`
/// is as quick as `x * 0.1`, and does not round the 0.1.
Tensor rounded_step(Tensor x, DataType type);

inline Tensor operator+(Operand a, Operand b) { return apply(ScalarOp::add, {a, b}); }
inline Tensor operator-(Operand a, Operand b) { return apply(ScalarOp::sub, {a, b}); }
inline Tensor operator*(Operand a, Operand b) { return apply(ScalarOp::mul, {a, b}); }
inline Tensor operator/(Operand a, Operand b) { return apply(ScalarOp::div, {a, b}); }
inline Tensor minimum(Operand a, Operand b) { return apply(ScalarOp::min, {a, b}); }
inline Tensor maximum(Operand a, Operand b) { return apply(ScalarOp::max, {a, b}); }
inline Tensor equal(Operand a, Operand b) { return apply(ScalarOp::equal, {a, b}); }
inline Tensor not_equal(Operand a, Operand b) { return apply(ScalarOp::not_equal, {a, b}); }
inline Tensor less(Operand a, Operand b) { return apply(ScalarOp::less, {a, b}); }
inline Tensor less_equal(Operand a, Operand b) { return apply(ScalarOp::less_equal, {a, b}); }
inline Tensor logical_and(Tensor a, Tensor b) { return apply(ScalarOp::bit_and, {a, b}); }
inline Tensor logical_not(Tensor x) { return equal(x, 0); }
/// Returns `a` where the condition is true, and `b` elsewhere, as NumPy's `where` does.
inline Tensor select(Tensor condition, Operand a, Operand b) { return apply(ScalarOp::select, {condition, a, b}); }
/// Returns `a * b + c`, as a fused multiply-add.
inline Tensor multiply_add(Operand a, Operand b, Operand c) { return apply(ScalarOp::fma, {a, b, c}); }
inline Tensor square_root(Tensor x) { return apply(ScalarOp::sqrt, {x}); }
inline Tensor exponential(Tensor x) { return apply(ScalarOp::exp, {x}); }
inline Tensor logarithm(Tensor x) { return apply(ScalarOp::log, {x}); }
inline Tensor hyperbolic_tangent(Tensor x) { return apply(ScalarOp::tanh, {x}); }
inline Tensor clamp(Tensor x, Operand low, Operand high) { return minimum(maximum(x, low), high); }
Tensor operator-(Tensor x);
Tensor absolute(Tensor x);
/// Returns 1 / x, for floats.
Tensor reciprocal(Tensor x);

/// Runs `function` on a narrow float as float32, and rounds only its result. Other types reach it as they are.
Tensor in_single_precision(Tensor x, const std::function<Tensor(Tensor)>& function);
/// As `in_single_precision`, for a function that is defined only on floats. Throws InputError for other types.
Tensor float_formula(Tensor x, const std::function<Tensor(Tensor)>& function);

/// Returns the value of `x`, through which no gradient flows.
Tensor detach(Tensor x);
/// Applies an element-wise function with a custom derivative: `slope` gets the input and the result, and replaces the
/// derivative of the steps that approximate the function. Those steps raise no floating-point traps.
Tensor with_slope(Tensor x, const std::function<Tensor(Tensor)>& function,
                  const std::function<Tensor(Tensor x, Tensor y)>& slope);
/// As `with_slope`, for two operands, which are broadcast together. `slopes` gives the partial derivative for each.
Tensor with_slopes(Tensor a, Tensor b, const std::function<Tensor(Tensor a, Tensor b)>& function,
                   const std::function<Tensors(Tensor a, Tensor b, Tensor y)>& slopes);

/// Reduces over the axes with add, mul, min or max. The axes stay, with extent 1. An empty axis gives the operation's
/// identity.
Tensor reduce(Tensor x, ScalarOp op, const Shape& axes);
/// Returns the mean over the axes, which stay with extent 1. The mean of integers is truncated.
Tensor mean(Tensor x, const Shape& axes);

/// Returns the least value of a type on the device, which is minus infinity if the type has infinities.
double lowest_value(DataType type);
/// Returns the greatest value of a type on the device, which is infinity if the type has infinities.
double highest_value(DataType type);

/// Returns the int32 values 0, 1, ... along `axis` of `shape`, in a tensor whose other axes have extent 1.
Tensor positions(Graph& graph, const Shape& shape, size_t axis);

}  // namespace ipusim::compiler
