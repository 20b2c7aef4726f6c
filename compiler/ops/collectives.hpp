#pragma once

/// @file
/// Operations between replicas. Every member of a group must reach the same ones in the same order.

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// How the R replicas are divided into the groups that perform a collective. A group's members are ranked in the order
/// of their replica numbers.
struct CommGroup {
  enum class Type { all, consecutive, orthogonal, none, strided };
  Type type = Type::all;
  uint32_t size = 0;
  uint32_t stride = 0;

  /// Makes one group of all the replicas.
  static CommGroup all() { return {}; }
  /// Makes groups of neighbouring replicas: {0, 1}, {2, 3}, ... for a size of 2.
  static CommGroup consecutive(uint32_t size) { return {Type::consecutive, size}; }
  /// Makes groups of `size` replicas that are R / size apart.
  static CommGroup orthogonal(uint32_t size) { return {Type::orthogonal, size}; }
  /// Makes each replica a group of its own.
  static CommGroup none() { return {Type::none}; }
  /// Makes groups of `size` replicas that are `stride` apart.
  static CommGroup strided(uint32_t size, uint32_t stride) { return {Type::strided, size, stride}; }

  /// Returns the groups' size and stride for this number of replicas. Throws InputError unless size * stride divides
  /// it.
  [[nodiscard]] ReplicaGroup among(uint32_t replicas) const;
};

/// How a collective combines the members' values. The logical operators take bools. `square_add` sums squares, `mean`
/// of integers truncates, and `local` combines nothing.
enum class CollectiveOperator { add, mean, mul, min, max, logical_and, logical_or, square_add, local };

/// `direct` sends everything straight to its users in one step; `ring` takes a step for each member, but moves the
/// least data. `automatic` chooses by size.
enum class CollectiveAlgorithm { automatic, direct, ring };

/// Returns the number of the replica that runs the program, as an int32 scalar.
Tensor replica_index(Graph& graph);

/// Combines `x` element by element over the group. Every member gets the same bits, in the shape of `x`.
Tensor replicated_all_reduce(Tensor x, CollectiveOperator op = {}, CommGroup group = {},
                             CollectiveAlgorithm algorithm = {});
/// Combines `x` over the group, and gives each member one part. The n elements are flattened and padded with zeros, and
/// rank j of k gets the j-th run of ceil(n / k).
Tensor replicated_reduce_scatter(Tensor x, CollectiveOperator op = {}, CommGroup group = {},
                                 CollectiveAlgorithm algorithm = {});
/// Returns the elements of all the members as one vector, in order of rank.
Tensor replicated_all_gather(Tensor x, CommGroup group = {}, CollectiveAlgorithm algorithm = {});
/// Every member gets what the member of rank `root` has.
Tensor replicated_broadcast(Tensor x, uint32_t root = 0, CommGroup group = {}, CollectiveAlgorithm algorithm = {});
/// Cuts axis 0 into a part for each member. Part j of rank i's result is part i of rank j's `x`.
Tensor replicated_all_to_all(Tensor x, CommGroup group = {});

/// A source and a destination replica, for `replicated_permute`.
struct ReplicaCopy {
  uint32_t from;
  uint32_t to;
};
/// Sends `x` between the given pairs of replicas. No replica may be a source twice, or a destination twice. A replica
/// that is no destination gets zeros.
Tensor replicated_permute(Tensor x, const std::vector<ReplicaCopy>& copies);

}  // namespace ipusim::compiler
