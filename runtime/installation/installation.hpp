#pragma once

// Where the runtime finds the other parts of ipusim, in a build folder, an installed package or a Python wheel.

#include <string>

namespace ipusim::installation {

/// The `ipusim-device` beside the running program, or else the one that was installed or built with this library.
std::string device_program();

/// The shared library that holds all use of MPI. It does not exist if ipusim was built without MPI.
std::string mpi_library();

}  // namespace ipusim::installation
