#include "spec/machine/setup_keys.hpp"

#include <fmt/format.h>

#include "spec/machine/keys.hpp"
#include "support/error.hpp"
#include "support/yaml_document.hpp"

namespace ipusim {
namespace {

using Setup = Machine::Setup;

SetupKey file_key(std::string path, std::string Setup::*member) {
  return {std::move(path), false, [member](Setup& setup, const YamlValue& value) { setup.*member = read_path(value); },
          [member](const Setup& setup) { return as_yaml(setup.*member); }};
}

std::string faults_as_yaml(const Setup& setup) {
  std::vector<std::string> faults;
  for (const InjectedFault& fault : setup.faults) faults.push_back(to_yaml(fault));
  return fmt::format("[{}]", fmt::join(faults, ", "));
}

std::vector<SetupKey> make_keys() {
  std::vector<SetupKey> keys = {
      file_key("firmware.tile", &Setup::tile_firmware),
      file_key("firmware.board", &Setup::board_firmware),
      file_key("log.traffic", &Setup::traffic_log),
      file_key("log.instructions", &Setup::instruction_log),
      {"log.tiles", true, [](Setup& setup, const YamlValue& value) { setup.logged_tiles = read_tiles(value); },
       [](const Setup& setup) { return as_yaml(setup.logged_tiles); }},
      {"log.window", true,
       [](Setup& setup, const YamlValue& value) {
         read_at(value, value.node, [&] { setup.log_window = read_window("log.window", value.node); });
       },
       [](const Setup& setup) { return fmt::format("[{}]", fmt::join(setup.log_window, ", ")); }},
      {"faults", true, [](Setup& setup, const YamlValue& value) { setup.faults = read_faults(value); }, faults_as_yaml},
  };
  for (SetupKey& key : rtl_keys()) keys.push_back(std::move(key));
  return keys;
}

}  // namespace

std::span<const SetupKey> setup_keys() {
  static const std::vector<SetupKey> keys = make_keys();
  return keys;
}

void read_at(const YamlValue& value, const YAML::Node& node, const std::function<void()>& read) {
  try {
    read();
  } catch (const InputError& error) {
    throw InputError("{}: {}", yaml_place(value.name, node.Mark()), error.what());
  }
}

std::string read_path(const YamlValue& value) {
  const YAML::Node& node = value.node;
  if (!node.IsScalar()) throw InputError("{}: expected the name of a file", yaml_place(value.name, node.Mark()));
  return node.Scalar().empty() ? "" : std::filesystem::absolute(value.folder / node.Scalar());
}

std::vector<TilePlace> read_tiles(const YamlValue& value) {
  std::vector<TilePlace> tiles;
  const auto add = [&](const YAML::Node& node) {
    read_at(value, node, [&] { tiles.push_back(parse_tile_place(node.Scalar())); });
  };
  if (value.node.IsSequence()) {
    for (const YAML::Node& node : value.node) add(node);
  } else {
    add(value.node);
  }
  return tiles;
}

std::string as_yaml(const std::string& text) {
  YAML::Emitter quoted;
  quoted << YAML::DoubleQuoted << text;
  return quoted.c_str();
}

std::string as_yaml(const std::vector<TilePlace>& tiles) {
  std::vector<std::string> names;
  for (const auto& [chip, tile] : tiles) names.push_back(fmt::format("'{}:{}'", chip.value, tile.value));
  return fmt::format("[{}]", fmt::join(names, ", "));
}

std::string to_yaml(const Setup& setup) {
  std::string text;
  for (const SetupKey& key : setup_keys()) {
    if (const std::string value = key.get(setup); value != key.get({}))
      text += fmt::format("{}: {}\n", key.path, value);
  }
  return text;
}

}  // namespace ipusim
