#include <cmath>

#include "compiler/inplace/op_forms.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/products.hpp"

namespace ipusim::inplace::ops {
namespace {

using compiler::ScalarOp;
using Value = compiler::Tensor;
using Values = compiler::Tensors;

compiler::Operand operand_of(const Operand& operand) {
  return operand.tensor ? compiler::Operand(operand.tensor.value()) : operand.number;
}

/// A number beside integers must be one of them.
void check_number(double number, DataType type) {
  if (is_float(type) || (number == std::floor(number) && number >= compiler::lowest_value(type) &&
                         number <= compiler::highest_value(type)))
    return;
  throw InputError("{} is not a value of {}", number, name_of(type));
}

Formula between(ScalarOp op, const Operand& a, const Operand& b) {
  return [op, &a, &b](const Values& x) {
    if (x.size() == 1) check_number(a.tensor ? b.number : a.number, x[0].dtype());
    return compiler::apply(op, {operand_of(a), operand_of(b)});
  };
}

MutableTensor binary(const std::string& name, ScalarOp op, const Operand& a, const Operand& b, const Where& where) {
  return apply(name, given({a.tensor, b.tensor}), between(op, a, b), where);
}

MutableTensor binary_in_place(const std::string& name, ScalarOp op, const MutableTensor& t, const Operand& b,
                              const Where& where) {
  return apply_in_place(name, b.tensor ? MutableTensors{t, b.tensor} : MutableTensors{t}, between(op, t, b), where);
}

template <typename Function>
MutableTensor unary(const std::string& name, const MutableTensor& t, const Where& where, Function function) {
  return apply(
      name, {t}, [&](const Values& x) { return function(x[0]); }, where);
}

Value increment_mod(Value x, double increment, double modulus) {
  const DataType wide = computed_as(x.dtype());
  for (const double number : {increment, modulus}) check_number(number, wide);
  if (!(modulus > 0) || x.dtype() == DataType::boolean) throw InputError("it takes numbers, and a modulus above 0");
  const auto wrapped = [&](Value value) { return floored_remainder(value, x.graph().filled({wide, {}}, modulus)); };
  // Stepping down by the rest of the way round cannot overflow.
  const double step = increment - modulus * std::floor(increment / modulus);
  const Value value = compiler::widened(x);
  return compiler::cast(wrapped(is_float(wide) ? value + increment : wrapped(value) - (modulus - step)),
                        x.meant_dtype());
}

}  // namespace

MutableTensor apply(const std::string& name, const MutableTensors& inputs, const Formula& formula, const Where& where) {
  MutableGraph& graph = graph_of(name, inputs, where);
  return graph.add_op(name, inputs, where, [&] { return MutableTensors{graph.result(formula(values_of(inputs)))}; })[0];
}

MutableTensor init(MutableGraph& graph, const Shape& shape, DataType type, const std::string& name,
                   const Where& where) {
  return graph.add_op("init", {}, where, [&] {
    return MutableTensors{
        {graph, name.empty() ? graph.fresh_name() : name, distinct(graph.values().filled({type, shape}, 0))}};
  })[0];
}

MutableTensor constant(MutableGraph& graph, const HostTensor& value, const std::string& name, const Where& where) {
  return graph.add_op("constant", {}, where, [&] {
    return MutableTensors{
        {graph, name.empty() ? graph.fresh_name() : name, graph.values().constant(value, name), true}};
  })[0];
}

MutableTensor variable(MutableGraph& graph, const HostTensor& initial, const std::string& name, const Where& where) {
  return graph.add_op("variable", {}, where,
                      [&] { return MutableTensors{MutableTensor(graph, graph.values().variable(name, initial))}; })[0];
}

MutableTensor add(const Operand& a, const Operand& b, const Where& where) {
  return binary("add", ScalarOp::add, a, b, where);
}
MutableTensor sub(const Operand& a, const Operand& b, const Where& where) {
  return binary("sub", ScalarOp::sub, a, b, where);
}
MutableTensor mul(const Operand& a, const Operand& b, const Where& where) {
  return binary("mul", ScalarOp::mul, a, b, where);
}
MutableTensor div(const Operand& a, const Operand& b, const Where& where) {
  return binary("div", ScalarOp::div, a, b, where);
}
MutableTensor equal(const Operand& a, const Operand& b, const Where& where) {
  return binary("equal", ScalarOp::equal, a, b, where);
}
MutableTensor less(const Operand& a, const Operand& b, const Where& where) {
  return binary("less", ScalarOp::less, a, b, where);
}
MutableTensor minimum(const Operand& a, const Operand& b, const Where& where) {
  return binary("minimum", ScalarOp::min, a, b, where);
}
MutableTensor maximum(const Operand& a, const Operand& b, const Where& where) {
  return binary("maximum", ScalarOp::max, a, b, where);
}
MutableTensor add_(const MutableTensor& t, const Operand& b, const Where& where) {
  return binary_in_place("add_", ScalarOp::add, t, b, where);
}
MutableTensor sub_(const MutableTensor& t, const Operand& b, const Where& where) {
  return binary_in_place("sub_", ScalarOp::sub, t, b, where);
}
MutableTensor mul_(const MutableTensor& t, const Operand& b, const Where& where) {
  return binary_in_place("mul_", ScalarOp::mul, t, b, where);
}
MutableTensor div_(const MutableTensor& t, const Operand& b, const Where& where) {
  return binary_in_place("div_", ScalarOp::div, t, b, where);
}

MutableTensor logical_not(const MutableTensor& t, const Where& where) {
  return unary("logical_not", t, where, compiler::logical_not);
}
MutableTensor gelu(const MutableTensor& t, const Where& where) { return unary("gelu", t, where, compiler::gelu); }
MutableTensor relu(const MutableTensor& t, const Where& where) {
  return unary("relu", t, where, [](Value x) { return compiler::maximum(x, 0); });
}
MutableTensor sigmoid(const MutableTensor& t, const Where& where) {
  return unary("sigmoid", t, where, compiler::sigmoid);
}
MutableTensor tanh(const MutableTensor& t, const Where& where) {
  return unary("tanh", t, where, [](Value x) { return compiler::apply(ScalarOp::tanh, {x}); });
}
MutableTensor exp(const MutableTensor& t, const Where& where) { return unary("exp", t, where, compiler::exponential); }
MutableTensor log(const MutableTensor& t, const Where& where) { return unary("log", t, where, compiler::logarithm); }
MutableTensor sqrt(const MutableTensor& t, const Where& where) {
  return unary("sqrt", t, where, compiler::square_root);
}
MutableTensor detach(const MutableTensor& t, const Where& where) { return unary("detach", t, where, compiler::detach); }

MutableTensor matmul(const MutableTensor& a, const MutableTensor& b, const Where& where) {
  return apply(
      "matmul", {a, b}, [](const Values& x) { return compiler::matmul(x[0], x[1]); }, where);
}

MutableTensor cast(const MutableTensor& t, DataType type, const Where& where) {
  return unary("cast", t, where, [&](Value x) { return compiler::cast(x, type); });
}

MutableTensor softmax(const MutableTensor& t, int64_t axis, const Where& where) {
  return unary("softmax", t, where, [&](Value x) { return compiler::softmax(x, {axis}); });
}

MutableTensor sum(const MutableTensor& t, const Shape& axes, const Where& where) {
  return unary("sum", t, where, [&](Value x) { return squeeze(reduce(x, ScalarOp::add, axes), axes); });
}

MutableTensor mean(const MutableTensor& t, const Shape& axes, const Where& where) {
  return unary("mean", t, where, [&](Value x) { return squeeze(compiler::mean(x, axes), axes); });
}

MutableTensor increment_mod_(const MutableTensor& t, double increment, double modulus, const Where& where) {
  return apply_in_place(
      "increment_mod_", {t}, [&](const Values& x) { return increment_mod(x[0], increment, modulus); }, where);
}

MutableTensor copy_var_update_(const MutableTensor& t, const MutableTensor& x, const Where& where) {
  return apply_in_place(
      "copy_var_update_", {t, x}, [](const Values& both) { return both[1]; }, where);
}

MutableTensor accumulate_mean_(const MutableTensor& t, const MutableTensor& x, const Operand& step,
                               const Where& where) {
  const auto formula = [&](const Values& all) {
    if (t.shape() != x.shape() || (step.tensor && all[2].elements() != 1))
      throw InputError("the shapes must be equal, and the step one number");
    const auto real = [](Value value) { return compiler::cast(value, DataType::float32); };
    const Value count =
        step.tensor ? real(compiler::reshape(all[2], {})) : all[0].graph().filled({DataType::float32, {}}, step.number);
    return compiler::cast(multiply_add(count, real(all[0]), real(all[1])) / (count + 1), t.meant_dtype());
  };
  return apply_in_place("accumulate_mean_", step.tensor ? MutableTensors{t, x, step.tensor} : MutableTensors{t, x},
                        formula, where);
}

MutableTensors gradients(const MutableTensor& loss, const MutableTensors& inputs,
                         const compiler::GradientOptions& options, const Where& where) {
  MutableTensors all = inputs;
  all.insert(all.begin(), loss);
  MutableGraph& graph = graph_of("gradients", all, where);
  return graph.add_op("gradients", all, where,
                      [&] { return results_of(graph, compiler::gradients(loss.value(), values_of(inputs), options)); });
}

}  // namespace ipusim::inplace::ops
