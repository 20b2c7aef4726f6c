#include "compiler/ops/determinant.hpp"

#include "compiler/ops/axes.hpp"
#include "compiler/ops/control_flow.hpp"
#include "compiler/ops/functions.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {

Tensor determinant(Tensor x) {
  if (!is_float(x.dtype()) || x.rank() < 2 || extent_of(x, -1) != extent_of(x, -2))
    throw InputError("a determinant takes square matrices of floats, not {}", to_string(x.type()));
  Graph& graph = x.graph();
  const Tensor rows = positions(graph, x.shape(), x.rank() - 2);
  const Tensor columns = positions(graph, x.shape(), x.rank() - 1);
  const auto only = [](Tensor where, Tensor values, int64_t axis) {
    return reduce(select(where, values, 0), ScalarOp::add, {axis});
  };
  const auto eliminate = [&](Tensor step, const Tensors& state) {
    const Tensor at_column = equal(columns, step);
    const Tensor sizes = select(less(rows, step), -1, absolute(only(at_column, state[0], -1)));
    const Tensor best = arg_extreme(sizes, ScalarOp::max, -2, false);
    const Tensor pivot_row = only(equal(rows, best), state[0], -2);
    const Tensor pivot = only(at_column, pivot_row, -1);
    // The pivot's row is finished with, so only the other half of the swap is made.
    const Tensor swapped = select(equal(rows, best), only(equal(rows, step), state[0], -2), state[0]);
    const Tensor factors = only(at_column, swapped, -1) / select(equal(pivot, 0), 1, pivot);
    return Scanned{{multiply_add(-factors, pivot_row, swapped), state[1] * select(equal(best, step), pivot, -pivot)},
                   {}};
  };
  return in_single_precision(x, [&](Tensor wide) {
    const Tensor ones = graph.filled({wide.dtype(), joined({part_of(x.shape(), 0, x.rank() - 2), {1, 1}})}, 1);
    return squeeze(x.elements() == 0 ? ones : scan(graph, extent_of(x, -1), {wide, ones}, eliminate).state[1],
                   {-2, -1});
  });
}

}  // namespace ipusim::compiler
