#pragma once

#include <map>

#include "compiler/plan/lifetimes.hpp"

namespace ipusim::compiler {

/// Finds the nodes that can work out a variable's next value in that variable's own memory, and gives for each the
/// input that it may write over. They form a chain from a Read to the next Assign: perhaps one element-wise node, and
/// then any number of scatters, with no later reader of the values that they replace. `copied_reads` marks the Reads
/// that take a copy of their variable.
std::map<NodeId, NodeId> inputs_updated_in_place(const Module& module, const Lifetimes& lifetimes,
                                                 const std::vector<bool>& copied_reads);

}  // namespace ipusim::compiler
