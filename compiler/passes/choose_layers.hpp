#pragma once

#include "compiler/passes/repeated_layer.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::compiler {

/// The repeated layers that are worth sharing, which do not overlap. Each saves a noticeable part of a tile's memory.
/// The more memory there is to spare, the fewer cycles its calls may add. The caller may know that there is none.
std::vector<RepeatedLayer> choose_layers(const Module& module, const OperationSequence& sequence,
                                         const Machine& machine, bool short_of_memory);

}  // namespace ipusim::compiler
