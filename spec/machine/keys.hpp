#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "spec/machine/machine.hpp"
#include "spec/machine/quantity.hpp"

namespace ipusim {

/// One configuration key.
struct MachineKey {
  /// An executable runs only where the structure is what it was compiled for. Timing is free to differ. A cost
  /// is a coefficient of energy or area, which no plan and no cycle count depends on.
  enum class Role { structure, timing, extent, cost };

  std::string_view path;
  int64_t& (*field)(Machine&);
  Dimension dimension;
  int64_t least;
  int64_t most;
  Role role = Role::timing;
  int64_t multiple_of = 1;
  /// If there are any, the value is written as one of these, and is its position.
  std::span<const std::string_view> words;

  /// Whether a program that was planned for one value runs with every other. The rate of a matrix form that a machine
  /// may lack is a timing key, and yet a program that uses the form needs it.
  [[nodiscard]] bool is_free_of_plans() const {
    return role == Role::cost || (role == Role::timing && !(path.starts_with("matrix.macs_") && least == 0));
  }
  [[nodiscard]] int64_t get(const Machine& machine) const;
  /// Throws InputError, without a place, if the text is malformed or out of range.
  void set(Machine& machine, std::string_view text) const;
  [[nodiscard]] std::string format(int64_t value) const;
};

std::span<const MachineKey> machine_keys();

/// The machine as YAML that sets every key, for `parse_machine`.
std::string to_yaml(const Machine& machine);
/// The same without the costs, so it has all that compiling and timing depend on.
std::string to_yaml_without_costs(const Machine& machine);

/// More lines for `parse_machine`, with the keys of a setup.
std::string to_yaml(const Machine::Setup& setup);

/// A phrase for each structural key on which a program's machine differs from a device's.
std::vector<std::string> structural_differences(const Machine& program, const Machine& device);

}  // namespace ipusim
