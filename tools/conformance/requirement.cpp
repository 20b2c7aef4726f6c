#include "tools/conformance/requirement.hpp"

#include <array>

namespace ipusim::conformance {

Requirements all_requirements() {
  Requirements all;
  for (const auto add :
       {add_pci_requirements, add_register_requirements, add_board_requirements, add_dma_requirements,
        add_run_requirements, add_stream_requirements, add_interrupt_requirements, add_recovery_requirements}) {
    add(all);
  }
  for (Requirement& requirement : all) requirement.rule = quoted_rule(requirement.name);
  return all;
}

void expect(bool holds, std::string_view claim) {
  if (!holds) throw Unmet("expected that {}", claim);
}

void expect(std::string_view what, uint64_t actual, uint64_t expected) {
  if (actual != expected) throw Unmet("{} is {:#x}, and should be {:#x}", what, actual, expected);
}

void expect(std::string_view what, ipusim_driver_status actual, ipusim_driver_status expected) {
  const auto name_of = [](size_t status) {
    constexpr std::array names = {"OK",        "LOST",    "BUSY",    "REFUSED",      "WRONG_DEVICE",
                                  "TIMED_OUT", "FAULTED", "REMOVED", "BOARD_SILENT", "BOARD_REFUSED"};
    return status < names.size() ? names.at(status) : "no known status";
  };
  if (actual != expected) throw Unmet("{} gives {}, and should give {}", what, name_of(actual), name_of(expected));
}

}  // namespace ipusim::conformance
