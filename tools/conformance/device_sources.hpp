#pragma once

#include "tools/conformance/runner.hpp"

namespace ipusim::conformance {

/// The model, in this process, whose kernel must not have started. Call it from `sc_main`.
DeviceSource in_process_source(const Machine& machine);

/// The device that Device::connect would take. Between requirements, it waits for any other owner.
DeviceSource shared_source(const std::string& pool);

/// A device over vfio-user, in a process that ends with the source.
DeviceSource private_source(const Machine& machine, int threads);

}  // namespace ipusim::conformance
