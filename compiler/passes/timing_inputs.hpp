#pragma once

#include <set>

#include "compiler/graph/graph.hpp"

namespace ipusim::compiler {

/// The data on whose values a module's cycles can depend. A timing-only run loads these, and leaves the rest unknown.
struct TimingInputs {
  /// Weights and variables, by their `source`.
  std::set<int32_t> sources;
  /// The variables, streams and remote buffers that are read for such values.
  std::set<Resource> resources;
};

/// Follows back, through all the programs, what the conditions of branches and loops depend on, and likewise the
/// indices of scatters and of remote stores, and the inputs of users' codelets.
TimingInputs timing_inputs(const Module& module);

/// Sets `decides_time` in the executable's tensors, streams and remote buffers, of which it must have the module's
/// number.
void mark_timing_inputs(const TimingInputs& inputs, Executable& executable);

}  // namespace ipusim::compiler
