#pragma once

#include "sim/rtl/plugin.hpp"

namespace ipusim::rtl {

/// The library stays loaded for good. Throws InputError.
const Plugin& load_plugin(const std::string& path);

}  // namespace ipusim::rtl
