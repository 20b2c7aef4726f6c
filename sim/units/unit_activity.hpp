#pragma once

#include "sim/units/matrix_unit.hpp"
#include "sim/units/vector_unit.hpp"
#include "spec/activity.hpp"

namespace ipusim::sim {

/// These add the operations and the bytes of tile memory of a call that has been executed. The amounts follow from the
/// call's extents alone, so they are the same without values, and with RTL in the unit's place.
void count_activity(const VectorCall& call, Activity& activity);
void count_activity(const Machine& machine, const MatrixCall& call, Activity& activity);

}  // namespace ipusim::sim
