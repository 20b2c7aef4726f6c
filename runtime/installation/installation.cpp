#include "runtime/installation/installation.hpp"

#include <filesystem>

#include "support/process.hpp"

/// CMake defines this in the programs that link the library, whether it is installed or only built. ipusim's own
/// commands go without it, so that a copy of one never starts the device of some other build.
extern "C" [[gnu::weak]] const char* ipusim_installed_device();

namespace ipusim::installation {

std::string device_program() {
  std::string beside = beside_this_program("ipusim-device");
  if (std::error_code ignored; std::filesystem::exists(beside, ignored)) return beside;
  return ipusim_installed_device != nullptr ? ipusim_installed_device() : beside;
}

std::string mpi_library() { return std::filesystem::path(device_program()).parent_path() / "../lib/ipusim/mpi.so"; }

}  // namespace ipusim::installation
