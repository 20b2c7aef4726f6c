#pragma once

#include <functional>
#include <string>
#include <vector>

#include "spec/registers/registers.hpp"
#include "support/error.hpp"
#include "tools/conformance/ipusim_driver.h"

namespace ipusim::conformance {

class Rig;

/// One thing that the manual says. It is checked on a device fresh from power-on, with a fresh driver.
struct Requirement {
  std::string name;
  /// A page of docs/, and the anchor of a heading.
  std::string section;
  /// Throws Unmet or Skipped. Afterwards, the protocol monitor must have seen no rule broken that it did not expect.
  std::function<void(Rig&)> check;
  /// If it checks a step that a driver must take, these are the manual's words for that step.
  std::string_view rule;
};

class Unmet : public Error {
 public:
  using Error::Error;
};

/// The device lacks what the check needs.
class Skipped : public Error {
 public:
  using Error::Error;
};

/// Adds requirements of one section, under one prefix.
class Group {
 public:
  Group(std::vector<Requirement>& all, std::string prefix, std::string section)
      : all_(all), prefix_(std::move(prefix)), section_(std::move(section)) {}

  void operator()(const std::string& name, std::function<void(Rig&)> check) const {
    all_.push_back({prefix_ + "." + name, section_, std::move(check)});
  }

 private:
  std::vector<Requirement>& all_;
  std::string prefix_;
  std::string section_;
};

using Requirements = std::vector<Requirement>;
Requirements all_requirements();
/// The manual's words for a requirement, or nothing.
std::string_view quoted_rule(const std::string& name);

void add_pci_requirements(Requirements& all);
void add_register_requirements(Requirements& all);
void add_board_requirements(Requirements& all);
void add_dma_requirements(Requirements& all);
void add_run_requirements(Requirements& all);
void add_stream_requirements(Requirements& all);
void add_interrupt_requirements(Requirements& all);
void add_recovery_requirements(Requirements& all);

void expect(bool holds, std::string_view claim);
/// `what` names the value.
void expect(std::string_view what, uint64_t actual, uint64_t expected);
void expect(std::string_view what, ipusim_driver_status actual, ipusim_driver_status expected = IPUSIM_DRIVER_OK);

/// For the enumerations of the register map.
template <typename Enumeration>
requires requires(Enumeration value) { describe(value); }
void expect(std::string_view what, uint64_t actual, Enumeration expected) {
  if (actual != static_cast<uint64_t>(expected))
    throw Unmet("{} is {} ({}), and should be {}", what, describe(static_cast<Enumeration>(actual)).name, actual,
                describe(expected).name);
}

}  // namespace ipusim::conformance
