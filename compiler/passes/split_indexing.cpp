#include "compiler/passes/split_indexing.hpp"

#include <algorithm>
#include <utility>

#include "compiler/ops/axes.hpp"
#include "compiler/ops/math.hpp"
#include "compiler/plan/footprint.hpp"
#include "compiler/plan/indexing.hpp"

namespace ipusim::compiler {
namespace {

/// The indices of a gather or scatter, with the list of updates if there is one.
struct Lookups {
  Tensor indices;
  Tensor updates;
  size_t axis;

  [[nodiscard]] int64_t index_axis() const { return indices.rank() == 1 ? 0 : static_cast<int64_t>(axis); }
  [[nodiscard]] int64_t count() const { return extent_of(indices, index_axis()); }
  [[nodiscard]] Lookups part(int64_t first, int64_t end) const {
    return {slice(indices, index_axis(), first, end),
            updates ? slice(updates, static_cast<int64_t>(axis), first, end) : updates, axis};
  }
};

class IndexingSplitter {
 public:
  IndexingSplitter(const Machine& machine, int64_t tile_bytes, int64_t weight_bytes)
      : machine_(machine), tile_bytes_(std::min(tile_bytes, machine.tile.memory / 3)), weight_bytes_(weight_bytes) {}

  [[nodiscard]] Tensor gather(const Gather& op, Tensor table, const Lookups& lookups) const {
    const IndexedShape shape(table.type(), lookups.indices.shape(), op.axis);
    if (table.node().known && table.type().bytes() > weight_bytes_) {
      for (const int64_t axis : shape.column_axes) {
        const int64_t extent = shape.table[axis];
        if (extent == 1) continue;
        const int64_t half = extent > 32 ? round_up(extent / 2, 16) : extent / 2;
        const Tensor first = gather(op, slice(table, axis, 0, half), lookups);
        return concat({first, gather(op, slice(table, axis, half, extent), lookups)}, axis);
      }
    }
    const auto own = static_cast<int64_t>(op.memory_proportion * static_cast<double>(machine_.tile.memory));
    const int64_t each = lookups_at_once(gather_estimate, shape, own > 0 ? std::min(own, tile_bytes_) : tile_bytes_);
    Tensors parts;
    for (int64_t first = 0; first < shape.lookups; first += each) {
      const Lookups part = lookups.part(first, first + each);
      TensorType type = table.type();
      type.shape[op.axis] = part.count();
      parts.push_back(table.graph().add(op, {table, part.indices}, type));
    }
    return concat(parts, static_cast<int64_t>(op.axis));
  }

  [[nodiscard]] Tensor scatter(const Scatter& op, Tensor table, const Lookups& lookups) const {
    const IndexedShape shape(table.type(), lookups.indices.shape(), op.axis);
    const int64_t copies = copies_for(op, table, shape);
    if (copies == 1) return scatter_in_turn(op, table, lookups);
    const int64_t shared = shape.lookups / copies * copies;
    table = scatter_into_copies(op, table, lookups.part(0, shared), copies);
    return shared == shape.lookups ? table : scatter_in_turn(op, table, lookups.part(shared, shape.lookups));
  }

  /// A sort needs several times its input's memory, so a large one takes a few rows at a time.
  [[nodiscard]] Tensor sort(const Sort& op, Tensor x, const TensorType& type) const {
    const int64_t rows = x.shape()[0];
    int64_t each = rows;
    while (each > ceil_div(rows, most_parts) &&
           sort_footprint(machine_, {each, x.shape()[1]}, type.shape[2]) > tile_bytes_)
      each = ceil_div(each, 2);
    Tensors parts;
    for (int64_t first = 0; first < rows; first += each) {
      const Tensor part = slice(x, 0, first, first + each);
      parts.push_back(x.graph().add(op, {part}, {type.type, {type.shape[0], part.shape()[0], type.shape[2]}}));
    }
    return concat(parts, 1);
  }

 private:
  static constexpr int64_t most_parts = 4096;

  /// Halves the lookups for as long as they need too much memory, and halving them saves a tenth of it.
  [[nodiscard]] int64_t lookups_at_once(decltype(gather_estimate) estimate, IndexedShape shape, int64_t limit) const {
    const int64_t fewest = ceil_div(shape.lookups, most_parts);
    const int64_t row_bytes = element_count(shape.table) / shape.rows() * (3 * shape.element_size + 4);
    if (shape.lookups <= limit / row_bytes) return shape.lookups;
    for (int64_t bytes = estimate(machine_, shape, limit).bytes; bytes > limit && shape.lookups > fewest;) {
      const int64_t whole = std::exchange(shape.lookups, ceil_div(shape.lookups, 2));
      const int64_t before = std::exchange(bytes, estimate(machine_, shape, limit).bytes);
      if (bytes >= before - before / 10) return whole;
    }
    return shape.lookups;
  }

  [[nodiscard]] Tensor scatter_in_turn(const Scatter& op, Tensor table, const Lookups& lookups) const {
    const IndexedShape shape(table.type(), lookups.indices.shape(), op.axis);
    const int64_t each = lookups_at_once(scatter_estimate, shape, tile_bytes_);
    for (int64_t first = 0; first < shape.lookups; first += each) {
      const Lookups part = lookups.part(first, first + each);
      table = table.graph().add(op, {table, part.indices, part.updates}, table.type());
    }
    return table;
  }

  /// Every tile of a group reads all of that group's indices, so a long list into short rows leaves the chip little
  /// to share. Copies of the table that each take a part of the list are more groups. They are made only if the list
  /// is about as large as the table or larger, so that a small update of a large table stays in place.
  [[nodiscard]] int64_t copies_for(const Scatter& op, Tensor table, const IndexedShape& shape) const {
    constexpr int64_t fewest_lookups = 64;
    constexpr int64_t most_rows_for_a_lookup = 16;
    // A reduction of narrower types would round or widen otherwise than the scatter does.
    const bool folds_alike = op.op == ScalarOp::cast || shape.element_size == 4;
    if (!folds_alike || shape.lookups < 2 * fewest_lookups || shape.rows() > most_rows_for_a_lookup * shape.lookups ||
        table.rank() == max_rank)
      return 1;
    Shape indices(table.rank(), 1);
    for (const int64_t axis : shape.group_axes) indices[axis] = shape.table[axis];
    // The copies must save half of the cycles, because they also cost steps, code and memory.
    std::pair best(scatter_estimate(machine_, shape, tile_bytes_).cycles / 2, int64_t{1});
    for (int64_t copies = 2; copies <= std::min(shape.lookups / fewest_lookups, machine_.chip.tiles); copies *= 2) {
      const TensorType type{table.dtype(), joined({{copies}, shape.table})};
      // A tile holds its share of the copies, then gets as much to fold, and a replacement also has marks.
      const int64_t held = (op.op == ScalarOp::cast ? 4 : 2) * ceil_div(type.bytes(), machine_.chip.tiles);
      if (held > tile_bytes_) break;
      indices[op.axis] = shape.lookups / copies;
      const IndexedShape shared(type, joined({{copies}, indices}), op.axis + 1);
      const double cycles = scatter_estimate(machine_, shared, tile_bytes_).cycles * (op.op == ScalarOp::cast ? 2 : 1) +
                            exchange_cycles(machine_, contiguous_traffic(machine_, held, copies), machine_.chip.tiles);
      best = std::min(best, {cycles, copies});
    }
    return best.second;
  }

  [[nodiscard]] Tensor scatter_into_copies(const Scatter& op, Tensor table, const Lookups& lookups,
                                           int64_t copies) const {
    Graph& graph = table.graph();
    const auto shared_out = [&](Tensor x) {
      Shape shape = x.shape();
      shape[op.axis] /= copies;
      shape.insert(shape.begin() + static_cast<ptrdiff_t>(op.axis), copies);
      return move_axis(reshape(x, shape), static_cast<int64_t>(op.axis), 0);
    };
    const Tensor indices =
        shared_out(lookups.indices.rank() == 1 ? lined_up(lookups.indices, static_cast<int64_t>(op.axis), table.rank())
                                               : lookups.indices);
    const auto into_copies = [&](const TensorType& type, double start, Tensor updates) {
      return scatter_in_turn({op.op, op.wraps, op.axis + 1},
                             graph.filled({type.type, joined({{copies}, type.shape})}, start),
                             {indices, updates, op.axis + 1});
    };
    const Tensor values = into_copies(table.type(), identity_of(op.op, table.dtype()), shared_out(lookups.updates));
    if (op.op != ScalarOp::cast) return apply(op.op, {table, reshape(reduce(values, op.op, {0}), table.shape())});

    // Each copy marks the rows that it replaces with its own number, and the last that marks a row gives its value.
    Shape rows = part_of(indices.shape(), 1);
    rows[op.axis] = table.shape()[op.axis];
    const Tensor numbers = broadcast_to(positions(graph, indices.shape(), 0), indices.shape());
    const Tensor last = reduce(into_copies({DataType::int32, rows}, -1, numbers), ScalarOp::max, {0});
    const Tensor picked = gather({}, values, {last, {}, 0});
    return select(less(reshape(last, rows), 0), table, reshape(picked, table.shape()));
  }

  /// The element that a fold leaves its other operand unchanged with. For a sum of floats only -0 does that.
  static double identity_of(ScalarOp op, DataType type) {
    if (op == ScalarOp::min) return highest_value(type);
    if (op == ScalarOp::max) return lowest_value(type);
    return op == ScalarOp::mul ? 1 : -0.0;
  }

  const Machine& machine_;
  int64_t tile_bytes_;
  int64_t weight_bytes_;
};

}  // namespace

Tensor split_indexing(const Node& node, const Tensors& inputs, const Machine& machine, int64_t tile_bytes,
                      int64_t weight_bytes) {
  const IndexingSplitter splitter(machine, tile_bytes, weight_bytes);
  if (const auto* gather = node.as<Gather>()) return splitter.gather(*gather, inputs[0], {inputs[1], {}, gather->axis});
  if (const auto* scatter = node.as<Scatter>())
    return splitter.scatter(*scatter, inputs[0], {inputs[1], inputs[2], scatter->axis});
  if (const auto* sort = node.as<Sort>()) return splitter.sort(*sort, inputs[0], node.type);
  return {};
}

}  // namespace ipusim::compiler
