#pragma once

#include "compiler/passes/repeated_layer.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::compiler {

/// The repeated layers that are worth sharing, which do not overlap. Each saves a noticeable part of a tile's memory.
/// Unless memory is short, which the caller may know already, its calls also add hardly any cycles.
std::vector<RepeatedLayer> choose_layers(const Module& module, const OperationSequence& sequence,
                                         const Machine& machine, bool short_of_memory);

}  // namespace ipusim::compiler
