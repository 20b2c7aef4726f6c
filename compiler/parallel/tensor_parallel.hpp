#pragma once

// Tensor parallelism. The chips of a replica all run one program, so that program is compiled as if each chip were a
// replica of its own. The executable is then made into one whose replicas have that many chips.

#include "compiler/parallel/chip_split.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::compiler {

/// A constant or variable of which each chip holds a part.
struct SplitWeight {
  /// The number of the whole tensor among the weights.
  int32_t source;
  ChipSplit split;
};

/// Rewrites a module whose `weights` are numbered for `chips` times as many replicas. The parts of weights get the
/// numbers from `weights` on, and are returned in that order. Their values in the module only stand in for the real
/// ones.
std::vector<SplitWeight> split_tensors(Module& module, const Machine& machine, uint32_t chips, size_t weights);

/// Makes one replica of each `chips` replicas of what such a module compiles to, and puts the whole weights back.
void join_replicas(Executable& executable, uint32_t chips, std::span<const HostTensor> weights,
                   std::span<const SplitWeight> parts);

}  // namespace ipusim::compiler
