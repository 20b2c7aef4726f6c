#pragma once

#include <yaml-cpp/yaml.h>

#include <filesystem>
#include <span>

#include "spec/machine/machine.hpp"

namespace ipusim {

/// A value in a YAML text.
struct YamlValue {
  YAML::Node node;
  /// Of the text, for messages.
  std::string name;
  /// What paths are relative to.
  std::filesystem::path folder;
};

/// A key whose value is a file or a list, and goes to Machine::Setup.
struct SetupKey {
  std::string_view path;
  /// On the command line, its value is YAML and not plain text.
  bool is_list;
  /// Throws InputError, with a place.
  void (*set)(Machine::Setup&, const YamlValue&);
};

std::span<const SetupKey> setup_keys();

std::vector<InjectedFault> read_faults(const YamlValue& value);

}  // namespace ipusim
