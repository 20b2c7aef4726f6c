#pragma once

#include "runtime/model_session.hpp"

namespace ipusim::bench {

/// Makes up the inputs of a model that are missing, the same ones each time. Floats are within (-1, 1). Others are 0 or
/// 1, which suits indices and masks alike.
void add_random_inputs(const Executable& executable, NamedTensors& inputs);

}  // namespace ipusim::bench
