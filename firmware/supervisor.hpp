#pragma once

#include "spec/program_abi.hpp"

namespace ipusim::firmware {

/// Waits for the host, runs the program that it names, and repeats.
[[noreturn]] void serve_host(const abi::ImageHeader& image);

}  // namespace ipusim::firmware
