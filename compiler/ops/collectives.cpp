#include "compiler/ops/collectives.hpp"

#include <algorithm>

#include "compiler/ops/math.hpp"
#include "compiler/ops/views.hpp"
#include "support/error.hpp"

namespace ipusim::compiler {
namespace {

using Kind = Collective::Kind;
using Operator = CollectiveOperator;

/// An int32 scalar with a value for each replica.
Tensor by_replica(Graph& graph, const std::function<uint32_t(uint32_t)>& value) {
  ReplicaConstant constant;
  for (uint32_t replica = 0; replica < graph.replicas(); ++replica) constant.values.push_back(value(replica));
  return graph.add(std::move(constant), {}, {DataType::int32, {}});
}

Tensor collective(Tensor rows, Collective op, int64_t result_rows) {
  return rows.graph().add(std::move(op), {rows}, {rows.dtype(), {result_rows, rows.shape()[1]}});
}

/// A ring's steps take about as long as this many bytes take to cross a link directly.
bool uses_ring(CollectiveAlgorithm algorithm, ReplicaGroup group, int64_t bytes_sent_directly) {
  constexpr int64_t worth_a_ring = 256 << 10;
  if (algorithm != CollectiveAlgorithm::automatic) return algorithm == CollectiveAlgorithm::ring;
  return bytes_sent_directly > worth_a_ring && group.size > 1;
}

/// A large group as a grid. An inner group has neighbouring ranks, and an outer group has one member of each of those.
struct Grid {
  ReplicaGroup inner, outer;
};

/// A ring's steps, and a direct exchange's descriptors, grow with the group, so a large one works in two stages.
/// Gives nothing for a small group, and for one of prime size.
std::optional<Grid> grid_of(ReplicaGroup group) {
  constexpr uint32_t largest_flat = 64;
  if (group.size <= largest_flat) return std::nullopt;
  // An inner group of 16 stays within a pod's group of chips, and spares the slower links between those.
  constexpr uint32_t largest_inner = 16;
  uint32_t inner = largest_inner;
  while (group.size % inner != 0) --inner;
  while (inner == 1 || group.size % inner != 0) ++inner;
  if (inner == group.size) return std::nullopt;
  return Grid{{inner, group.stride}, {group.size / inner, group.stride * inner}};
}

/// Takes rows in the order [a][b], and gives them in the order [b][a], with all those of one b as one row.
Tensor regrouped(Tensor rows, int64_t a, int64_t b) {
  return reshape(transpose(reshape(rows, {a, b, rows.elements() / (a * b)}), {1, 0, 2}), {b, rows.elements() / b});
}

/// From one row to a row of each member.
Tensor gather_rows(Tensor x, ReplicaGroup group, bool ring) {
  if (const auto grid = grid_of(group)) {
    const Tensor all = gather_rows(gather_rows(x, grid->outer, ring), grid->inner, ring);
    return reshape(regrouped(all, grid->inner.size, grid->outer.size), {group.size, x.elements()});
  }
  const Tensor row = reshape(x, {1, x.elements()});
  return group.size == 1 ? row : collective(row, {ring ? Kind::ring_all_gather : Kind::all_gather, group}, group.size);
}

/// Flat, padded with zeros, with a row for each member.
Tensor shares_of(Tensor x, ReplicaGroup group) {
  const int64_t share = ceil_div(x.elements(), group.size);
  return reshape(pad(flatten(x), 0, 0, share * group.size - x.elements(), x.graph().filled({x.dtype(), {}}, 0)),
                 {group.size, share});
}

/// From a row for each member to this one's row, folded over all of them.
Tensor scatter_rows(Tensor rows, ScalarOp op, ReplicaGroup group, bool ring) {
  if (group.size == 1) return rows;
  if (const auto grid = grid_of(group)) {
    const Tensor own = scatter_rows(regrouped(rows, grid->outer.size, grid->inner.size), op, grid->inner, ring);
    return scatter_rows(reshape(own, {grid->outer.size, rows.shape()[1]}), op, grid->outer, ring);
  }
  if (ring) return collective(rows, {Kind::ring_reduce_scatter, group, op}, 1);
  return reduce(collective(rows, {Kind::all_to_all, group}, group.size), op, {0});
}

Tensor all_reduced(Tensor x, ScalarOp fold, ReplicaGroup group, CollectiveAlgorithm algorithm) {
  const auto grid = grid_of(group);
  const ReplicaGroup first = grid ? grid->inner : group;
  const auto across = [&](Tensor part) { return grid ? all_reduced(part, fold, grid->outer, algorithm) : part; };
  if (!uses_ring(algorithm, first, x.type().bytes() * first.size))
    return across(reshape(reduce(gather_rows(x, first, false), fold, {0}), x.shape()));
  const Tensor all = gather_rows(across(scatter_rows(shares_of(x, first), fold, first, true)), first, true);
  return reshape(slice(flatten(all), 0, 0, x.elements()), x.shape());
}

/// Expresses an operator through `combine`, which folds a tensor over the group.
Tensor with_operator(Tensor x, Operator op, ReplicaGroup group,
                     const std::function<Tensor(Tensor, ScalarOp)>& combine) {
  const bool logical = op == Operator::logical_and || op == Operator::logical_or;
  if (logical != (x.dtype() == DataType::boolean) && op != Operator::min && op != Operator::max) {
    throw InputError("{} collective operator cannot take {}", logical ? "a logical" : "an arithmetic",
                     name_of(x.dtype()));
  }
  switch (op) {
    case Operator::mean: {
      // The sum may not fit in a narrow type, though the mean does.
      const Tensor wide = widened(x);
      return cast(combine(wide, ScalarOp::add) / group.size, x.meant_dtype());
    }
    case Operator::square_add: return combine(x * x, ScalarOp::add);
    case Operator::mul: return combine(x, ScalarOp::mul);
    case Operator::min:
    case Operator::logical_and: return combine(x, ScalarOp::min);
    case Operator::max:
    case Operator::logical_or: return combine(x, ScalarOp::max);
    default: return combine(x, ScalarOp::add);
  }
}

}  // namespace

ReplicaGroup CommGroup::among(uint32_t replicas) const {
  if (type == Type::all || type == Type::none) return {type == Type::all ? replicas : 1, 1};
  const uint32_t step = type == Type::strided                  ? stride
                        : type == Type::orthogonal && size > 0 ? std::max(replicas / size, 1U)
                                                               : 1;
  if (size == 0 || step == 0 || replicas % (uint64_t{size} * step) != 0) {
    throw InputError("groups of {} with a stride of {} do not divide {} replicas", size, step, replicas);
  }
  return {size, step};
}

Tensor replica_index(Graph& graph) {
  return by_replica(graph, [](uint32_t replica) { return replica; });
}

Tensor replicated_all_reduce(Tensor x, CollectiveOperator op, CommGroup members, CollectiveAlgorithm algorithm) {
  const ReplicaGroup group = members.among(x.graph().replicas());
  if (op == Operator::local) return x;
  return with_operator(x, op, group,
                       [&](Tensor value, ScalarOp fold) { return all_reduced(value, fold, group, algorithm); });
}

Tensor replicated_reduce_scatter(Tensor x, CollectiveOperator op, CommGroup members, CollectiveAlgorithm algorithm) {
  const ReplicaGroup group = members.among(x.graph().replicas());
  const bool ring = uses_ring(algorithm, group, x.type().bytes());
  if (op != Operator::local) {
    return with_operator(x, op, group, [&](Tensor value, ScalarOp fold) {
      return flatten(scatter_rows(shares_of(value, group), fold, group, ring));
    });
  }
  const Tensor own = equal(positions(x.graph(), {group.size, 1}, 0),
                           by_replica(x.graph(), [&](uint32_t replica) { return group.rank_of(replica); }));
  return flatten(reduce(select(own, shares_of(x, group), lowest_value(x.dtype())), ScalarOp::max, {0}));
}

Tensor replicated_all_gather(Tensor x, CommGroup members, CollectiveAlgorithm algorithm) {
  const ReplicaGroup group = members.among(x.graph().replicas());
  return flatten(gather_rows(x, group, uses_ring(algorithm, group, x.type().bytes() * group.size)));
}

Tensor replicated_broadcast(Tensor x, uint32_t root, CommGroup members, CollectiveAlgorithm algorithm) {
  const ReplicaGroup group = members.among(x.graph().replicas());
  if (root >= group.size) throw InputError("a group of {} has no rank {}", group.size, root);
  // Unlike a sum with zeros, the maximum with the lowest value keeps the sign of a zero.
  const Tensor is_root = equal(by_replica(x.graph(), [&](uint32_t replica) { return group.rank_of(replica); }), root);
  return replicated_all_reduce(select(is_root, x, lowest_value(x.dtype())), Operator::max, members, algorithm);
}

Tensor replicated_all_to_all(Tensor x, CommGroup members) {
  const ReplicaGroup group = members.among(x.graph().replicas());
  if (x.rank() == 0 || x.shape()[0] % group.size != 0) {
    throw InputError("axis 0 of {} does not divide between a group of {}", to_string(x.shape()), group.size);
  }
  return group.size == 1 ? x
                         : reshape(collective(shares_of(x, group), {Kind::all_to_all, group}, group.size), x.shape());
}

Tensor replicated_permute(Tensor x, const std::vector<ReplicaCopy>& copies) {
  const uint32_t replicas = x.graph().replicas();
  const uint32_t nobody = replicas;
  std::vector<uint32_t> sources(replicas, nobody);
  for (const ReplicaCopy& copy : copies) {
    if (std::max(copy.from, copy.to) >= replicas)
      throw InputError("there is no replica {} among {}", std::max(copy.from, copy.to), replicas);
    if (sources[copy.to] != nobody || std::ranges::count(sources, copy.from) > 0) {
      throw InputError("the copy from replica {} to {} repeats a source or a destination", copy.from, copy.to);
    }
    sources[copy.to] = copy.from;
  }
  const Tensor receives =
      cast(by_replica(x.graph(), [&](uint32_t replica) { return sources[replica] != nobody; }), DataType::boolean);
  // All replicas run one program, so the idle ones send and receive too: to themselves where they can.
  const auto idle = [&](uint32_t replica) { return std::ranges::count(sources, replica) == 0; };
  for (uint32_t replica = 0; replica < replicas; ++replica) {
    if (sources[replica] == nobody && idle(replica)) sources[replica] = replica;
  }
  for (uint32_t replica = 0; replica < replicas; ++replica) {
    if (idle(replica)) *std::ranges::find(sources, nobody) = replica;
  }
  const Tensor moved =
      reshape(collective(reshape(x, {1, x.elements()}), {Kind::permute, {replicas, 1}, {}, sources}, 1), x.shape());
  return copies.size() == replicas ? moved : select(receives, moved, 0);
}

}  // namespace ipusim::compiler
