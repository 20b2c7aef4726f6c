#include "spec/machine/setup_keys.hpp"

#include <fmt/format.h>

#include <array>

#include "spec/error.hpp"
#include "spec/machine/keys.hpp"
#include "spec/yaml_document.hpp"

namespace ipusim {
namespace {

using Setup = Machine::Setup;

template <std::string Setup::*member>
void set_file(Setup& setup, const YamlValue& value) {
  const YAML::Node& node = value.node;
  if (!node.IsScalar()) throw InputError("{}: expected the name of a file", yaml_place(value.name, node.Mark()));
  setup.*member = node.Scalar().empty() ? "" : std::filesystem::absolute(value.folder / node.Scalar());
}

void set_tiles(Setup& setup, const YamlValue& value) {
  const auto add = [&](const YAML::Node& node) {
    try {
      setup.logged_tiles.push_back(parse_tile_place(node.Scalar()));
    } catch (const InputError& error) {
      throw InputError("{}: {}", yaml_place(value.name, node.Mark()), error.what());
    }
  };
  setup.logged_tiles.clear();
  if (!value.node.IsSequence()) return add(value.node);
  for (const YAML::Node& node : value.node) add(node);
}

constexpr auto keys = std::to_array<SetupKey>({
    {"firmware.tile", false, set_file<&Setup::tile_firmware>},
    {"firmware.board", false, set_file<&Setup::board_firmware>},
    {"log.traffic", false, set_file<&Setup::traffic_log>},
    {"log.instructions", false, set_file<&Setup::instruction_log>},
    {"log.tiles", true, set_tiles},
    {"faults", true, [](Setup& setup, const YamlValue& value) { setup.faults = read_faults(value); }},
});

std::string file_line(std::string_view key, const std::string& path) {
  YAML::Emitter quoted;
  quoted << YAML::DoubleQuoted << path;
  return path.empty() ? "" : fmt::format("{}: {}\n", key, quoted.c_str());
}

}  // namespace

std::span<const SetupKey> setup_keys() { return keys; }

std::string to_yaml(const Setup& setup) {
  std::string text = file_line("firmware.tile", setup.tile_firmware) +
                     file_line("firmware.board", setup.board_firmware) + file_line("log.traffic", setup.traffic_log) +
                     file_line("log.instructions", setup.instruction_log);
  if (!setup.instruction_log.empty()) {
    std::vector<std::string> tiles;
    for (const auto& [chip, tile] : setup.logged_tiles) tiles.push_back(fmt::format("'{}:{}'", chip.value, tile.value));
    text += fmt::format("log.tiles: [{}]\n", fmt::join(tiles, ", "));
  }
  if (!setup.faults.empty()) text += "faults:\n";
  for (const InjectedFault& fault : setup.faults) text += fmt::format("- {}\n", to_yaml(fault));
  return text;
}

}  // namespace ipusim
