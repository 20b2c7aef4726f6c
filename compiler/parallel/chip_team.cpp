#include "compiler/parallel/chip_team.hpp"

#include "compiler/graph/placement.hpp"
#include "compiler/ops/axes.hpp"
#include "compiler/ops/indexing.hpp"
#include "compiler/ops/math.hpp"

namespace ipusim::compiler {

Tensor ChipTeam::once(std::string_view what, int64_t units, const std::function<Tensor()>& make) {
  Tensor& made = made_[{what, units, graph_.directives().chip}];
  const Directed plain = with_integers(graph_, DataType::int32);
  if (!made) made = make();
  return made;
}

Tensor ChipTeam::by_rank(const std::function<int64_t(uint32_t)>& value) {
  ReplicaConstant constant;
  for (uint32_t replica = 0; replica < graph_.replicas(); ++replica)
    constant.values.push_back(static_cast<uint32_t>(value(replica % size_)));
  return graph_.add(std::move(constant), {}, {DataType::int32, {}});
}

Tensor ChipTeam::bound(int64_t units, uint32_t ranks_on, int64_t scale) {
  return by_rank([&](uint32_t rank) { return ChipSplit{units}.first(rank + ranks_on, size_) * scale; });
}

Tensor ChipTeam::is_first() {
  return once("first", 0, [&] { return equal(by_rank([](uint32_t rank) { return rank; }), 0); });
}

Tensor ChipTeam::ownership(int64_t units) {
  return once("ownership", units, [&] {
    const ChipSplit split{units};
    const Tensor count =
        by_rank([&](uint32_t rank) { return split.first(rank + 1, size_) - split.first(rank, size_); });
    return less(positions(graph_, {split.share(size_)}, 0), count);
  });
}

Tensor ChipTeam::from_first(Tensor x) {
  // Every chip sends in a collective. A large tensor is first dealt out, so that the others send little for nothing.
  constexpr int64_t small_bytes = 16 << 10;
  Tensor sent = flatten(x);
  if (x.type().bytes() > small_bytes) {
    const int64_t share = ceil_div(x.elements(), size_);
    const Tensor rows = reshape(zero_padded(sent, 0, 0, share * size_ - x.elements()), {size_, share});
    sent = item_of(replicated_all_to_all(rows, group_), 0, 0);
  }
  return reshape(slice(replicated_all_gather(sent, group_), 0, 0, x.elements()), x.shape());
}

Tensor ChipTeam::sum(Tensor x) {
  const Tensor total = replicated_all_reduce(widened(x), CollectiveOperator::add, group_);
  return total.dtype() == x.dtype() ? total : cast(total, x.dtype());
}

Tensor ChipTeam::gathered(Tensor part, const Shape& shape, ChipSplit split) {
  const int64_t run = split.share(size_) * split.inner;
  const Tensor parts = reshape(replicated_all_gather(part, group_), {size_, part.elements() / run, run});
  if (!split.overlaps(size_)) return reshape(move_axis(parts, 0, 1), shape);
  Tensors stretches;
  for (uint32_t rank = 0; rank < size_; ++rank) {
    const int64_t units = split.first(rank + 1, size_) - split.first(rank, size_);
    if (units > 0) stretches.push_back(slice(item_of(parts, 0, rank), 1, 0, units * split.inner));
  }
  return reshape(concat(stretches, 1), shape);
}

Tensor ChipTeam::picked(Tensor whole, ChipSplit split) {
  const Tensor indices = once("units", split.units, [&] {
    const Tensor first = reshape(bound(split.units, 0), {1});
    return split.share(size_) == 1 ? first : first + positions(graph_, {split.share(size_)}, 0);
  });
  const Tensor units = reshape(whole, {whole.elements() / (split.units * split.inner), split.units, split.inner});
  return reshape(take_along(units, indices, {.wraps = false, .axis = 1}), part_type(whole.type(), split, size_).shape);
}

Tensor ChipTeam::owned(Tensor part, ChipSplit split) {
  const int64_t share = split.share(size_);
  const Tensor mask =
      strided(ownership(split.units), {part.elements() / (share * split.inner), share, split.inner}, 0, {0, 1, 0});
  return select(reshape(mask, part.shape()), part, 0);
}

Tensor ChipTeam::if_owner(Tensor x, ChipSplit split) { return select(item_of(ownership(split.units), 0, 0), x, 0); }

Tensor ChipTeam::look_up(const Gather& op, Tensor part, Tensor indices, int64_t rows, int64_t units) {
  Tensor here;
  Tensor place;
  {
    const Directed plain = with_integers(graph_, DataType::int32);
    const auto count = static_cast<double>(rows);
    const Tensor row = op.wraps ? select(less(indices, 0), indices + count, indices) : indices;
    const Tensor first = bound(units, 0, rows / units);
    here = logical_and(less_equal(first, row), less(row, bound(units, 1, rows / units)));
    // An index that is beyond the whole table is beyond this part too, and so still stops the run.
    place = select(here, row - first, select(logical_and(less_equal(0, row), less(row, count)), 0, indices));
  }
  const Tensor found = widened(take_along(part, place, op));
  // Adding a negative zero changes no float.
  const Tensor total =
      sum(select(here.rank() == 1 ? lined_up(here, static_cast<int64_t>(op.axis), part.rank()) : here, found, -0.0));
  return total.dtype() == part.dtype() ? total : cast(total, part.dtype());
}

}  // namespace ipusim::compiler
