#pragma once

#include <memory>

#include "sim/blocks/vector.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::sim {

/// The vector unit's model, as a transactor. The machine must outlive it.
std::unique_ptr<blocks::Transactor<blocks::VectorRequest>> make_vector_model(const Machine& machine);

}  // namespace ipusim::sim
