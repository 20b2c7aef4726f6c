#include "compiler/ops/sorting.hpp"

#include "compiler/graph/placement.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/math.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {

Tensor sorted_positions(Tensor planes) {
  const Directed plain = with_integers(planes.graph(), DataType::int32);
  const auto digit = [&](int64_t plane) { return cast(item_of(planes, 0, plane), DataType::int32); };
  return planes.shape()[0] == 2 ? digit(1) : digit(1) + digit(2) * (1 << Sort::digit_bits);
}

Ranked top_k(Tensor x, int64_t k, int64_t axis, bool greatest) {
  // An item's tag holds twice its position.
  constexpr int64_t longest = int64_t{1} << 30;
  const int64_t extent = extent_of(x, axis);
  if (k < 0 || k > extent) throw InputError("cannot take {} elements from an axis of {}", k, extent);
  Graph& graph = x.graph();
  if (k == 0 || x.elements() == 0) {
    const Tensor none = slice(x, axis, 0, k);
    return {none, graph.filled({DataType::int32, none.shape()}, 0)};
  }
  if (extent > longest) throw InputError("an axis of {} is beyond the limit of {} for sorting", extent, longest);

  const Tensor turned = move_axis(x, axis, -1);
  const int64_t rows = x.elements() / extent;
  const Tensor planes = graph.add(
      Sort{greatest}, {reshape(turned, {rows, extent})},
      {is_float(x.dtype()) ? DataType::float32 : DataType::int32, {extent >> Sort::digit_bits > 0 ? 3 : 2, rows, k}});
  const Shape shape = joined({part_of(turned.shape(), 0, x.rank() - 1), {k}});
  const auto in_place = [&](Tensor matrix) { return move_axis(reshape(matrix, shape), -1, axis); };
  return {in_place(cast(item_of(planes, 0, 0), x.meant_dtype())), in_place(sorted_positions(planes))};
}

}  // namespace ipusim::compiler
