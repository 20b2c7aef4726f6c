#include "compiler/ops/math.hpp"

#include <limits>

#include "compiler/graph/placement.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// The truncated mean of int32s, whose sum need not fit.
Tensor integer_mean(Tensor x, const Shape& axes, double count) {
  const Directed wrapping = with_integers(x.graph(), DataType::int32);
  const auto sum = [&](Tensor terms) { return reduce(terms, ScalarOp::add, axes); };
  const Tensor rests = cast(apply(ScalarOp::rem, {x, count}), DataType::float32);
  const Tensor estimate = sum(x / count) + cast(sum(rests) / count, DataType::int32);
  // The estimate's error is small, so this difference is right even where both of its terms have wrapped.
  const Tensor excess = sum(x) - estimate * count;
  const Tensor whole = estimate + excess / count;
  const Tensor rest = apply(ScalarOp::rem, {excess, count});
  const auto one_if = [](Tensor a, Tensor b) { return cast(logical_and(a, b), DataType::int32); };
  return whole - one_if(less(0, whole), less(rest, 0)) + one_if(less(whole, 0), less(0, rest));
}

}  // namespace

Tensor apply(ScalarOp op, std::initializer_list<Operand> operands) {
  const ScalarOpInfo& info = info_of(op);
  const Operand* first_value = operands.begin() + (op == ScalarOp::select ? 1 : 0);
  const Operand* typed = std::find_if(first_value, operands.end(), [](const Operand& x) { return bool(x.tensor); });
  if (operands.size() != info.traits().sources || typed == operands.end()) {
    throw InputError("{} needs {} operands, with a tensor among them", info.name, info.traits().sources);
  }
  Graph& graph = typed->tensor.graph();
  const DataType type = typed->tensor.dtype();
  const bool floats = is_float(type);
  const bool arithmetic = op >= ScalarOp::add && op <= ScalarOp::rem;
  if (!(floats ? info.on_floats.has_value() : info.on_integers.has_value()) ||
      (arithmetic && type == DataType::boolean)) {
    throw InputError("{} is not defined for {}", info.name, name_of(type));
  }

  Shape shape;
  Tensors inputs;
  Elementwise::Step step{op, info.traits().compares ? DataType::boolean : type, floats};
  step.quiet = graph.directives().quiet;
  for (const Operand& operand : operands) {
    const DataType wanted = &operand < first_value ? DataType::boolean : type;
    const Tensor input = operand.tensor ? operand.tensor : graph.filled({wanted, {}}, operand.number);
    if (input.dtype() != wanted) {
      throw InputError("{} needs {} here, but got {}", info.name, name_of(wanted), name_of(input.dtype()));
    }
    shape = broadcast_shapes(shape, input.shape());
    step.operands.push_back({false, static_cast<uint32_t>(inputs.size())});
    inputs.push_back(input);
  }
  for (Tensor& input : inputs) input = broadcast_to(input, shape);
  return graph.add(Elementwise{{step}}, inputs, {step.type, shape});
}

Tensor cast(Tensor x, DataType type) {
  Graph& graph = x.graph();
  if (type == DataType::int32 && graph.directives().integers == Integers::int64) type = DataType::int64;
  if (is_float(type)) type = narrowed(type);
  if (type == x.meant_dtype()) return x;
  if (type == DataType::boolean) return not_equal(x, 0);
  const Directed declared = with_integers(graph, type);
  return graph.add(
      Elementwise{{{ScalarOp::cast, narrowed(type), is_float(x.dtype()), {{false, 0}}, graph.directives().quiet}}}, {x},
      {narrowed(type), x.shape()});
}

Tensor unwidened(Tensor x) {
  const auto* formula = x.node().as<Elementwise>();
  if (formula == nullptr || formula->steps[0].op != ScalarOp::cast || x.dtype() != DataType::float32) return x;
  const Tensor source(x.graph(), x.node().inputs[0]);
  return is_narrow_float(source.dtype()) ? source : x;
}

Tensor rounded_step(Tensor x, DataType type) {
  const Directed quietly(x.graph(), &Directives::quiet, true);
  return cast(x, type);
}

Tensor operator-(Tensor x) { return is_float(x.dtype()) ? apply(ScalarOp::neg, {x}) : 0 - x; }

Tensor absolute(Tensor x) {
  if (is_float(x.dtype())) return apply(ScalarOp::abs, {x});
  return format_of(x.dtype()).kind == NumberKind::unsigned_integer ? x : maximum(x, -x);
}

Tensor reciprocal(Tensor x) {
  return float_formula(x, [](Tensor wide) { return 1 / wide; });
}

Tensor in_single_precision(Tensor x, const std::function<Tensor(Tensor)>& function) {
  return is_narrow_float(x.dtype()) ? cast(function(widened(x)), x.dtype()) : function(x);
}

Tensor float_formula(Tensor x, const std::function<Tensor(Tensor)>& function) {
  if (!is_float(x.dtype())) throw InputError("the input must hold floats, not {}", name_of(x.dtype()));
  return in_single_precision(x, function);
}

Tensor detach(Tensor x) { return x.graph().add(Surrogate{}, {x}, x.type()); }

Tensor with_slope(Tensor x, const std::function<Tensor(Tensor)>& function,
                  const std::function<Tensor(Tensor, Tensor)>& slope) {
  const Directed quietly(x.graph(), &Directives::quiet, true);
  const Tensor y = function(x);
  return x.graph().add(Surrogate{}, {y, x, broadcast_to(slope(x, y), y.shape())}, y.type());
}

Tensor with_slopes(Tensor a, Tensor b, const std::function<Tensor(Tensor, Tensor)>& function,
                   const std::function<Tensors(Tensor, Tensor, Tensor)>& slopes) {
  const Directed quietly(a.graph(), &Directives::quiet, true);
  const Tensor y = function(a, b);
  const Tensors both = slopes(a, b, y);
  Tensors inputs = {y, a, both.at(0), b, both.at(1)};
  for (Tensor& input : inputs) input = broadcast_to(input, y.shape());
  return a.graph().add(Surrogate{}, inputs, y.type());
}

Tensor reduce(Tensor x, ScalarOp op, const Shape& axes) {
  const ScalarOpInfo& info = info_of(op);
  const bool accumulates = op == ScalarOp::add || op == ScalarOp::mul;
  if (!(accumulates ? x.dtype() != DataType::boolean : op == ScalarOp::min || op == ScalarOp::max)) {
    throw InputError("cannot reduce {} with {}", name_of(x.dtype()), info.name);
  }
  Shape shape = x.shape();
  for (const int64_t axis : checked_axes(axes, x.rank())) shape[axis] = 1;
  if (shape == x.shape()) return x;
  if (x.elements() == 0) {
    const double extreme = op == ScalarOp::min ? highest_value(x.dtype()) : lowest_value(x.dtype());
    return x.graph().filled({x.meant_dtype(), shape}, accumulates ? static_cast<double>(op == ScalarOp::mul) : extreme);
  }
  const auto primitive = [&](Tensor input) { return input.graph().add(Reduce{op}, {input}, {input.dtype(), shape}); };
  return accumulates ? in_single_precision(x, primitive) : primitive(x);
}

Tensor mean(Tensor x, const Shape& axes) {
  if (x.dtype() == DataType::boolean) throw InputError("cannot take the mean of bool");
  const auto count = static_cast<double>(element_count(pick(x.shape(), checked_axes(axes, x.rank()))));
  // The host adds constants of int64 in 64 bits.
  const bool sum_fits = is_float(x.dtype()) || count == 0 || (x.node().known && x.node().is_int64());
  return cast(sum_fits ? reduce(widened(x), ScalarOp::add, axes) / count : integer_mean(widened(x), axes, count),
              x.meant_dtype());
}

double lowest_value(DataType type) {
  const NumberFormat& format = format_of(narrowed(type));
  return format.has_infinity ? -std::numeric_limits<double>::infinity() : format.lowest();
}

double highest_value(DataType type) {
  const NumberFormat& format = format_of(narrowed(type));
  return format.has_infinity ? std::numeric_limits<double>::infinity() : format.largest();
}

Tensor positions(Graph& graph, const Shape& shape, size_t axis) {
  constexpr int64_t most = 1 << 28;
  if (shape[axis] > most)
    throw InputError("an axis of {} is beyond the limit of {} for counting along", shape[axis], most);
  Shape line(shape.size(), 1);
  line[axis] = shape[axis];
  // A long axis is counted from two short ones, so that a small model cannot make the host hold a large constant.
  if (constexpr int64_t longest_stored = 1 << 20; shape[axis] > longest_stored && graph.open_scopes() > 0) {
    constexpr int64_t row = 1 << 14;
    const Directed plain = with_integers(graph, DataType::int32);
    const Shape grid = {ceil_div(shape[axis], row), row};
    return reshape(slice(flatten(positions(graph, grid, 0) * row + positions(graph, grid, 1)), 0, 0, shape[axis]),
                   line);
  }
  std::vector<int32_t> values(shape[axis]);
  std::iota(values.begin(), values.end(), 0);
  return graph.constant(HostTensor({DataType::int32, line}, Blob::owning(std::move(values))));
}

}  // namespace ipusim::compiler
