// A bitonic network. The axis is cut into blocks of the power of two that holds k. Each is sorted, and then pairs are
// merged and their worse halves dropped. A block's own axis is outermost, so that every step works on long rows.

#include "compiler/ops/sorting.hpp"

#include <bit>
#include <cmath>

#include "compiler/ops/axes.hpp"
#include "compiler/ops/math.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

template <typename View>
Ranked viewed(const Ranked& items, const View& view) {
  return {view(items.values), view(items.indices)};
}

Ranked either(Tensor first, const Ranked& a, const Ranked& b) {
  return {select(first, a.values, b.values), select(first, a.indices, b.indices)};
}

Tensor is_greater(Tensor a, Tensor b) {
  return is_float(a.dtype()) ? logical_and(logical_not(less_equal(a, b)), equal(b, b)) : less(b, a);
}

struct Network {
  bool greatest;

  [[nodiscard]] Tensor precedes(const Ranked& a, const Ranked& b) const {
    const Tensor high = greatest ? a.values : b.values;
    const Tensor low = greatest ? b.values : a.values;
    return select(less(a.indices, b.indices), logical_not(is_greater(low, high)), is_greater(high, low));
  }

  /// Adds items that come after all others.
  [[nodiscard]] Ranked padded(const Ranked& items, int64_t axis, int64_t count) const {
    Graph& graph = items.values.graph();
    const DataType type = items.values.dtype();
    const double highest = is_float(type) ? std::nan("") : highest_value(type);
    return {pad(items.values, axis, 0, count, graph.filled({type, {}}, greatest ? lowest_value(type) : highest)),
            pad(items.indices, axis, 0, count, graph.filled({DataType::int32, {}}, highest_value(DataType::int32)))};
  }

  /// Takes axis 0 as groups of `span` runs of `run` items, and orders each run against its mirror image in the group.
  [[nodiscard]] Ranked ordered(const Ranked& items, int64_t span, int64_t run) const {
    const Shape shape = items.values.shape();
    const Shape grouped = {shape[0] / (span * run), span, run * element_count(part_of(shape, 1))};
    const Ranked own = viewed(items, [&](Tensor x) { return reshape(x, grouped); });
    const Ranked other = viewed(own, [](Tensor x) { return flipped(x, 1); });
    const Tensor is_early = less(positions(items.values.graph(), grouped, 1), static_cast<double>(span) / 2);
    return viewed(either(equal(precedes(own, other), is_early), own, other),
                  [&](Tensor x) { return reshape(x, shape); });
  }

  /// Sorts bitonic runs of `length`.
  [[nodiscard]] Ranked merged(Ranked items, int64_t length) const {
    for (int64_t run = length / 2; run > 0; run /= 2) items = ordered(items, 2, run);
    return items;
  }
};

}  // namespace

Ranked top_k(Tensor x, int64_t k, int64_t axis, bool greatest) {
  const int64_t extent = extent_of(x, axis);
  if (k < 0 || k > extent) throw InputError("cannot take {} elements from an axis of {}", k, extent);
  const Tensor front = move_axis(x, axis, 0);
  Ranked items{front, broadcast_to(positions(x.graph(), front.shape(), 0), front.shape())};
  if (k > 0 && x.elements() > 0) {
    const Network network{greatest};
    const auto block = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(k)));
    int64_t blocks = ceil_div(extent, block);
    items = viewed(network.padded(items, 0, blocks * block - extent), [&](Tensor all) {
      return reshape(all, {block, blocks, x.elements() / extent});
    });
    for (int64_t length = 2; length <= block; length *= 2)
      items = network.merged(network.ordered(items, length, 1), length / 2);
    while (blocks > 1) {
      items = network.padded(items, 1, blocks % 2);
      blocks = ceil_div(blocks, 2);
      const Ranked a = viewed(items, [&](Tensor all) { return slice(all, 1, 0, blocks); });
      const Ranked b = viewed(items, [&](Tensor all) { return flipped(slice(all, 1, blocks, 2 * blocks), 0); });
      items = network.merged(either(network.precedes(a, b), a, b), block);
    }
  }
  return viewed(items, [&](Tensor all) {
    return move_axis(reshape(slice(all, 0, 0, k), joined({{k}, part_of(front.shape(), 1)})), 0, axis);
  });
}

}  // namespace ipusim::compiler
