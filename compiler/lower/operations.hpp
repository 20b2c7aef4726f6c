#pragma once

// The lowering of each primitive that computes or transfers. Each appends the steps for the tasks of its node's plan.

#include "compiler/lower/fetch.hpp"
#include "compiler/tile/vector_chain.hpp"

namespace ipusim::compiler {

void lower(const Lowering& lowering, const Node& node, const Elementwise& formula, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const Reduce& reduce, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const Contraction& contraction, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const Gather& gather, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const Scatter& scatter, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const Sort& sort, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const RandomBits& random, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const SeedTiles& seed, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const Codelet& codelet, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const ReplicaConstant& constant, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const HostLoad& load, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const HostStore& store, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const RemoteLoad& load, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const RemoteStore& store, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const LinkTransfer& transfer, const NodePlan& plan);
void lower(const Lowering& lowering, const Node& node, const Collective& collective, const NodePlan& plan);

/// A reduction's instruction, and the type as which it reads and writes integers. Floats keep their storages' types.
struct Fold {
  isa::VectorOp op;
  isa::ElementType type;
  Checks checks;
};

/// Lowers one task that folds partial results.
void fold_partials(const Lowering& lowering, const Task& task, Fold fold);

}  // namespace ipusim::compiler
