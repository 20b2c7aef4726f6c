#pragma once

// Included first in all Verilated code. Left alone, Verilator's runtime prints on standard output, and ends the process
// at an assertion, $stop or $finish.

#include <stdexcept>

namespace ipusim::rtl {

/// Thrown in place of ending the process.
struct DesignStopped : std::runtime_error {
  using runtime_error::runtime_error;
};

[[gnu::format(printf, 1, 2)]] int print_for_design(const char* format, ...);

}  // namespace ipusim::rtl

#define VL_PRINTF ipusim::rtl::print_for_design
#define VL_USER_FATAL
#define VL_USER_FINISH
#define VL_USER_STOP
