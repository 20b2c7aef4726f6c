#pragma once

#include "compiler/graph/graph.hpp"
#include "compiler/tile/allocation.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::compiler {

/// A program whose values would not fit under any plan, so that only more chips could help.
class ValuesTooLarge : public OutOfMemory {
 public:
  using OutOfMemory::OutOfMemory;
};

/// Throws ValuesTooLarge if one operation needs more than a chip, or the values that are live together more than all
/// the chips in use, or the code of the scatters more than a tile. It runs after the passes. It is quick, and lets some
/// modules through that do not fit either.
void check_values_fit(const Module& module, const Machine& machine);

}  // namespace ipusim::compiler
