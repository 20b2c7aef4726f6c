#include "runtime/executable/executable.hpp"

#include <fmt/format.h>

#include "spec/machine/keys.hpp"
#include "support/error.hpp"

namespace ipusim {

void Executable::check_runs_on(const Machine& device) const {
  if (const auto differences = structural_differences(machine, device); !differences.empty()) {
    throw InputError("the executable was compiled for another machine ('{}'): {}", machine.name,
                     fmt::join(differences, "; "));
  }
  if (device.chips != 0 && device.chips < total_chips()) {
    throw InputError("the executable needs {} chips, and the machine '{}' has {}", total_chips(), device.name,
                     device.chips);
  }
}

}  // namespace ipusim
