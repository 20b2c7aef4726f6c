#pragma once

#include <string>

#include "tools/conformance/ipusim_driver.h"

namespace ipusim::conformance {

/// driver::Driver, behind the plug-ins' interface.
const ipusim_driver& built_in_driver();

/// It stays loaded. Throws InputError if the file is not a whole plug-in of this interface.
const ipusim_driver& load_driver(const std::string& path);

}  // namespace ipusim::conformance
