#pragma once

/// @file
/// The numbering of replicas within the groups of a collective operation.

#include <cstdint>

namespace ipusim::compiler {

/// A division of the replicas into groups of `size`, whose members are `stride` apart.
struct ReplicaGroup {
  uint32_t size;
  uint32_t stride;

  /// Returns the replica's position within its group, from 0.
  [[nodiscard]] uint32_t rank_of(uint32_t replica) const { return replica / stride % size; }
  /// The replica that has this rank in the same group.
  [[nodiscard]] uint32_t member(uint32_t replica, uint32_t rank) const {
    return replica + (rank - rank_of(replica)) * stride;
  }
};

}  // namespace ipusim::compiler
