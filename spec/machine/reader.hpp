#pragma once

/// @file
/// Reads machine descriptions, from YAML or from the set that ships with ipusim. docs/machines.md lists the keys.

#include <span>
#include <string>

#include "spec/machine/machine.hpp"
#include "support/embedded_file.hpp"

namespace ipusim {

/// Returns the machine files of configs/, which are embedded in the library.
std::span<const EmbeddedFile> shipped_machines();

/// Reads a shipped machine or a YAML file, then applies `settings`, each "KEY=VALUE".
/// Throws InputError with the file, line and column of the first mistake.
Machine load_machine(const std::string& name_or_path, std::span<const std::string> settings = {});

/// The machine to compile for, if a program is to be planned as though these keys, each "KEY=VALUE", had other values.
/// Throws InputError for a key with which the executable would not run on `machine`.
Machine planned_machine(const Machine& machine, std::span<const std::string> settings);

/// Throws InputError if the faults, logs or RTL of Machine::setup name a chip, tile or link that the machine lacks.
void check_setup(const Machine& machine);

/// Parses the YAML description that a device or an executable carries, which may not use `extends`. `name` becomes
/// Machine::name.
Machine parse_machine(const std::string& yaml, const std::string& name);

}  // namespace ipusim
