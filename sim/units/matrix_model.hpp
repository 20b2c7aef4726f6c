#pragma once

#include <memory>

#include "sim/blocks/matrix.hpp"
#include "spec/machine/machine.hpp"

namespace ipusim::sim {

/// The matrix unit's arithmetic and timing, as a transactor.
std::unique_ptr<blocks::Transactor<blocks::AmpRequest>> make_matrix_model(const Machine& machine);

}  // namespace ipusim::sim
