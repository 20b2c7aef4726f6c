// The derivative of each primitive.

#include "compiler/gradient/rules.hpp"

#include "compiler/graph/strides.hpp"
#include "compiler/ops/functions.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/ops/sorting.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

/// At a tie of min or max the second operand counts, so a rectifier's slope at 0 is 0.
Tensor of_step(const Forward& f, ScalarOp op, size_t input, Tensor g) {
  const auto where = [&](Tensor condition, bool holds) {
    return holds ? select(condition, g, 0) : select(condition, 0, g);
  };
  switch (op) {
    case ScalarOp::cast: return cast(g, f.input_type(0).type);
    case ScalarOp::neg: return -g;
    case ScalarOp::abs: return g * sign(f.input(0));
    case ScalarOp::sqrt: return g * 0.5 / f.output();
    case ScalarOp::exp: return g * f.output();
    case ScalarOp::log: return g / f.input(0);
    case ScalarOp::tanh: return g * (1 - f.output() * f.output());
    case ScalarOp::logistic: return g * f.output() * (1 - f.output());
    case ScalarOp::add: return g;
    case ScalarOp::sub: return input == 0 ? g : -g;
    case ScalarOp::mul: return g * f.input(1 - input);
    case ScalarOp::div: return input == 0 ? g / f.input(1) : -(g / f.input(1)) * f.output();
    case ScalarOp::min: return where(less(f.input(0), f.input(1)), input == 0);
    case ScalarOp::max: return where(less(f.input(1), f.input(0)), input == 0);
    case ScalarOp::fma: return input == 2 ? g : g * f.input(1 - input);
    case ScalarOp::select: return where(f.input(0), input == 1);
    default: return {};
  }
}

Tensor as_number(Tensor condition) { return cast(condition, DataType::float32); }
Tensor one_for_zero(Tensor x) { return select(equal(x, 0), 1, x); }

/// A product's slope for one factor, from the product of all that are not 0, and the number of those that are.
Tensor product_slope(Tensor factor, Tensor rest, Tensor zeros) {
  return select(equal(zeros, as_number(equal(factor, 0))), rest / one_for_zero(factor), 0);
}

/// Equal extremes share the gradient.
Tensor of_fold(ScalarOp op, Tensor x, const Shape& axes, Tensor g) {
  if (op == ScalarOp::mul) {
    return g * product_slope(x, reduce(one_for_zero(x), op, axes), reduce(as_number(equal(x, 0)), ScalarOp::add, axes));
  }
  const Tensor chosen = equal(x, reduce(x, op, axes));
  return select(chosen, g / cast(reduce(as_number(chosen), ScalarOp::add, axes), g.dtype()), 0);
}

Tensor of(const Forward& f, const Reduce& op, size_t /*input*/, Tensor g) {
  const Shape& shape = f.input_type(0).shape;
  if (op.op == ScalarOp::add) return broadcast_to(g, shape);
  Shape axes;
  for (const int64_t axis : all_axes(shape.size())) {
    if (shape[axis] != g.shape()[axis]) axes.push_back(axis);
  }
  return of_fold(op.op, f.input(0), axes, g);
}

Tensor of(const Forward& f, const Elementwise& op, size_t input, Tensor g) {
  return of_step(f, op.steps.at(0).op, input, g);
}

Tensor of(const Forward& f, const Strided& op, size_t /*input*/, Tensor g) {
  return view_gradient(op, f.input_type(0).shape, g);
}

Tensor of(const Forward& f, const Concat& op, size_t input, Tensor g) {
  int64_t first = 0;
  for (size_t i = 0; i < input; ++i) first += f.input_type(i).shape[op.axis];
  return slice(g, static_cast<int64_t>(op.axis), first, first + f.input_type(input).shape[op.axis]);
}

Tensor of(const Forward& f, const Contraction& op, size_t input, Tensor g) {
  return contraction_gradient(f, op, input, g);
}

Tensor of(const Forward& f, const Gather& op, size_t /*input*/, Tensor g) {
  return put_along(g.graph().filled(f.input_type(0), 0), f.input(1), g, {ScalarOp::add, true, op.axis});
}

/// Only plane 0 depends smoothly on the input, and no position comes twice in a row of it.
Tensor of(const Forward& f, const Sort& /*op*/, size_t /*input*/, Tensor g) {
  const Tensor positions = sorted_positions(f.output());
  const Tensor kept = cast(reshape(slice(g, 0, 0, 1), positions.shape()), f.input_type(0).type);
  return scatter_elements(g.graph().filled(f.input_type(0), 0), positions, kept, 1);
}

Tensor of(const Forward& f, const Scatter& op, size_t input, Tensor g) {
  const Tensor indices = f.input(1);
  const auto picked = [&](Tensor rows) { return take_along(rows, indices, {.axis = op.axis}); };
  // Something of each row of the result, for each row of this input.
  const auto met = [&](Tensor rows) { return input == 0 ? rows : picked(rows); };
  const auto fold = [&](ScalarOp how, const std::function<Tensor(Tensor x, bool is_base)>& value) {
    return put_along(value(f.input(0), true), indices, value(f.input(2), false), {how, true, op.axis});
  };
  if (op.op == ScalarOp::add) return met(g);
  if (op.op == ScalarOp::mul) {
    const Tensor rest = fold(op.op, [](Tensor x, bool) { return one_for_zero(x); });
    const Tensor zeros = fold(ScalarOp::add, [](Tensor x, bool) { return as_number(equal(x, 0)); });
    return met(g) * product_slope(f.input(input), met(rest), met(zeros));
  }
  if (op.op == ScalarOp::cast) {
    Shape shape = indices.rank() == 1 ? Shape(g.rank(), 1) : indices.shape();
    shape[op.axis] = f.input_type(2).shape[op.axis];
    const Tensor order = broadcast_to(positions(g.graph(), shape, op.axis), shape);
    shape[op.axis] = g.shape()[op.axis];
    const Tensor last =
        put_along(g.graph().filled({DataType::int32, shape}, -1), indices, order, {op.op, true, op.axis});
    return select(equal(met(last), input == 0 ? Operand(-1) : order), met(g), 0);
  }
  const Tensor ties = fold(ScalarOp::add, [&](Tensor x, bool is_base) {
    return as_number(equal(x, is_base ? f.output() : picked(f.output())));
  });
  return select(equal(f.input(input), met(f.output())), met(g / cast(ties, g.dtype())), 0);
}

Tensor of(const Forward& f, const Surrogate& op, size_t input, Tensor g) {
  if (op.checkpoint) return g;
  return input % 2 == 1 ? g * f.input(input + 1) : Tensor();
}

Tensor of(const Forward& f, const Collective& op, size_t /*input*/, Tensor g) {
  using Kind = Collective::Kind;
  const auto moved = [&](Tensor x, Kind kind, int64_t rows, std::vector<uint32_t> sources = {}) {
    return g.graph().add(Collective{kind, op.group, ScalarOp::add, std::move(sources)}, {x},
                         {x.dtype(), {rows, x.shape()[1]}});
  };
  const int64_t size = op.group.size;
  switch (op.kind) {
    case Kind::all_gather: return reduce(moved(g, Kind::all_to_all, size), ScalarOp::add, {0});
    case Kind::ring_all_gather: return moved(g, Kind::ring_reduce_scatter, 1);
    case Kind::all_to_all: return moved(g, Kind::all_to_all, size);
    case Kind::ring_reduce_scatter:
      if (op.op == ScalarOp::add) return moved(g, Kind::ring_all_gather, size);
      return moved(of_fold(op.op, moved(f.input(0), Kind::all_to_all, size), {0}, g), Kind::all_to_all, size);
    case Kind::permute: break;
  }
  std::vector<uint32_t> inverse(size);
  for (uint32_t rank = 0; rank < size; ++rank) inverse[op.sources[rank]] = rank;
  return moved(g, Kind::permute, 1, inverse);
}

}  // namespace

Tensor input_gradient(const Forward& forward, size_t input, Tensor gradient) {
  return std::visit(
      [&]<typename Op>(const Op& op) -> Tensor {
        if constexpr (requires { of(forward, op, input, gradient); }) {
          return of(forward, op, input, gradient);
        } else {
          throw InputError("'{}' is a {}, which has no gradient", forward.node().label, Op::name);
        }
      },
      forward.node().op);
}

}  // namespace ipusim::compiler
