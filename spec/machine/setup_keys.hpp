#pragma once

#include <yaml-cpp/yaml.h>

#include <filesystem>
#include <functional>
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

/// A key whose value goes to Machine::Setup.
struct SetupKey {
  std::string path;
  /// On the command line, its value is YAML and not plain text.
  bool is_list;
  /// Throws InputError, with a place.
  std::function<void(Machine::Setup&, const YamlValue&)> set;
  /// The value as one line of YAML.
  std::function<std::string(const Machine::Setup&)> get;
};

std::span<const SetupKey> setup_keys();
std::vector<SetupKey> rtl_keys();

/// Runs `read`, and puts the node's place before any InputError.
void read_at(const YamlValue& value, const YAML::Node& node, const std::function<void()>& read);
/// An absolute path, or nothing.
std::string read_path(const YamlValue& value);
/// One CHIP:TILE, or a list of them.
std::vector<TilePlace> read_tiles(const YamlValue& value);
/// A first and a last cycle. `key` is for messages.
std::array<int64_t, 2> read_window(std::string_view key, const YAML::Node& node);
std::string as_yaml(const std::string& text);
std::string as_yaml(const std::vector<TilePlace>& tiles);

std::vector<InjectedFault> read_faults(const YamlValue& value);

}  // namespace ipusim
