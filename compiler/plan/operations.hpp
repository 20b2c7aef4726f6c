#pragma once

// The planning of each primitive that computes or transfers. Each chooses the best cut for its own node, given the
// layouts that the nodes before it have left, and schedules its tasks.

#include "compiler/plan/planning.hpp"

namespace ipusim::compiler {

NodePlan plan(const Planning& planning, const Node& node, const Elementwise& formula);
NodePlan plan(const Planning& planning, const Node& node, const Reduce& reduce);
NodePlan plan(const Planning& planning, const Node& node, const Contraction& contraction);
NodePlan plan(const Planning& planning, const Node& node, const Gather& gather);
NodePlan plan(const Planning& planning, const Node& node, const Scatter& scatter);
NodePlan plan(const Planning& planning, const Node& node, const Sort& sort);
NodePlan plan(const Planning& planning, const Node& node, const RandomBits& random);
NodePlan plan(const Planning& planning, const Node& node, const SeedTiles& seed);
NodePlan plan(const Planning& planning, const Node& node, const Codelet& codelet);
NodePlan plan(const Planning& planning, const Node& node, const ReplicaConstant& constant);
NodePlan plan(const Planning& planning, const Node& node, const HostLoad& load);
NodePlan plan(const Planning& planning, const Node& node, const HostStore& store);
NodePlan plan(const Planning& planning, const Node& node, const RemoteLoad& load);
NodePlan plan(const Planning& planning, const Node& node, const RemoteStore& store);
NodePlan plan(const Planning& planning, const Node& node, const LinkTransfer& transfer);
NodePlan plan(const Planning& planning, const Node& node, const Collective& collective);

/// The first product within `horizon` nodes whose weights are all of a storage that has no layout yet. Attention reads
/// a cache so, and a language model's head its table of embeddings.
std::optional<NodeId> product_reading(const Planning& planning, StorageId storage, size_t horizon);
/// Gives the weights of a later product, which have no layout yet, the one that suits it best.
void place_weights_of(Planning planning, NodeId product_id);

}  // namespace ipusim::compiler
