#pragma once

#include <exception>

#include "spec/fault.hpp"

namespace ipusim::sim {

/// Thrown where the model finds the simulated program at fault. Callers add the place as they know it, and the
/// device stops with it in its FAULT registers. It never leaves the model.
struct Trap : std::exception {
  Fault fault;

  explicit Trap(const Fault& found) : fault(found) {}
  explicit Trap(FaultCause cause, uint64_t value = 0, uint64_t detail = 0) : fault{cause, value, detail} {}
};

}  // namespace ipusim::sim
