#pragma once

#include "driver/bus.hpp"
#include "tools/conformance/ipusim_driver.h"

namespace ipusim::conformance {

/// The driver plug-in's statuses have the same values as the driver's.
inline ipusim_driver_status to_c(driver::Status status) { return static_cast<ipusim_driver_status>(status); }

}  // namespace ipusim::conformance
