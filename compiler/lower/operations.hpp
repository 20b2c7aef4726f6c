#pragma once

// The lowering of each computing primitive. Each appends its steps, and returns where its result is.

#include "compiler/lower/fetch.hpp"
#include "compiler/lower/vector_chain.hpp"

namespace ipusim::compiler {

Storage lower(const Lowering& lowering, const Node& node, const Elementwise& formula);
Storage lower(const Lowering& lowering, const Node& node, const Reduce& reduce);
Storage lower(const Lowering& lowering, const Node& node, const Contraction& contraction);
Storage lower(const Lowering& lowering, const Node& node, const Gather& gather);
Storage lower(const Lowering& lowering, const Node& node, const HostLoad& load);
void lower(const Lowering& lowering, const Node& node, const HostStore& store);
Storage lower(const Lowering& lowering, const Node& node, const RemoteLoad& load);
void lower(const Lowering& lowering, const Node& node, const RemoteStore& store);
Storage lower(const Lowering& lowering, const Node& node, const ReplicaConstant& constant);
Storage lower(const Lowering& lowering, const Node& node, const Collective& collective);
Storage lower(const Lowering& lowering, const Node& node, const Scatter& scatter);
Storage lower(const Lowering& lowering, const Node& node, const RandomBits& random);
Storage lower(const Lowering& lowering, const Node& node, const Codelet& codelet);
void lower(const Lowering& lowering, const Node& node, const SeedTiles& seed);
/// The result of a send is empty.
Storage lower(const Lowering& lowering, const Node& node, const LinkTransfer& transfer);

/// A reduction's instruction, and the type as which it reads and writes elements.
struct Fold {
  isa::VectorOp op;
  isa::ElementType type;
  Checks checks;
};

/// Folds away axis 0 of `partials`, whose cells have extent 1 along it. The tiles that hold the partial results for a
/// block share out the work for that block.
Storage combine_partials(const Lowering& lowering, Storage partials, Fold fold);

/// The planners' estimate for that, with `parts` partial results for blocks of `elements`.
double combining_cycles(const Machine& machine, int64_t parts, int64_t elements, int64_t element_size);

/// What planners charge, in cycles, for each descriptor and for each tile used. Descriptors fill tile memory, and both
/// cost the simulator more than they cost the chip.
constexpr double descriptor_charge = 64;
constexpr double tile_charge = 0.1;

}  // namespace ipusim::compiler
