#pragma once

// Operations between replicas. Every member of a group must reach the same ones in the same order.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// Which replicas work together, among R. A group's members are ranked in the order of their replicas.
struct CommGroup {
  enum class Type { all, consecutive, orthogonal, none, strided };
  Type type = Type::all;
  uint32_t size = 0;
  uint32_t stride = 0;

  static CommGroup all() { return {}; }
  /// {0, 1}, {2, 3}, ... for a size of 2.
  static CommGroup consecutive(uint32_t size) { return {Type::consecutive, size}; }
  /// Members are R / size apart.
  static CommGroup orthogonal(uint32_t size) { return {Type::orthogonal, size}; }
  /// Each replica is alone.
  static CommGroup none() { return {Type::none}; }
  static CommGroup strided(uint32_t size, uint32_t stride) { return {Type::strided, size, stride}; }

  /// Throws InputError unless size * stride divides R.
  [[nodiscard]] ReplicaGroup among(uint32_t replicas) const;
};

/// The logical ones take bools. `square_add` sums squares, `mean` of integers truncates, and `local` combines nothing.
enum class CollectiveOperator { add, mean, mul, min, max, logical_and, logical_or, square_add, local };

/// `direct` sends everything straight to its users in one step; `ring` takes a step for each member, but moves the
/// least data. `automatic` chooses by size.
enum class CollectiveAlgorithm { automatic, direct, ring };

/// An int32 scalar.
Tensor replica_index(Graph& graph);

/// Keeps the shape. Every member gets the same bits.
Tensor replicated_all_reduce(Tensor x, CollectiveOperator op = {}, CommGroup group = {},
                             CollectiveAlgorithm algorithm = {});
/// Flattens the n elements and pads them with zeros. Rank j of k gets the j-th ceil(n / k) of the result.
Tensor replicated_reduce_scatter(Tensor x, CollectiveOperator op = {}, CommGroup group = {},
                                 CollectiveAlgorithm algorithm = {});
/// All the members' elements, flat, in order of rank.
Tensor replicated_all_gather(Tensor x, CommGroup group = {}, CollectiveAlgorithm algorithm = {});
/// Every member gets what the member of rank `root` has.
Tensor replicated_broadcast(Tensor x, uint32_t root = 0, CommGroup group = {}, CollectiveAlgorithm algorithm = {});
/// Cuts axis 0 into a part for each member. Part j of rank i's result is part i of rank j's `x`.
Tensor replicated_all_to_all(Tensor x, CommGroup group = {});

struct ReplicaCopy {
  uint32_t from;
  uint32_t to;
};
/// No replica may be a source, or a destination, twice. One that is no destination gets zeros.
Tensor replicated_permute(Tensor x, const std::vector<ReplicaCopy>& copies);

}  // namespace ipusim::compiler
