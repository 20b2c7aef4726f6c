#include "spec/machine/reader.hpp"

#include <boost/algorithm/string/trim.hpp>
#include <fmt/format.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "spec/machine/keys.hpp"
#include "spec/machine/setup_keys.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/suggestion.hpp"
#include "support/yaml_document.hpp"

namespace ipusim {
namespace {

namespace fs = std::filesystem;

constexpr size_t max_file_bytes = 1 << 20;
constexpr size_t max_extends = 32;
constexpr std::string_view root_machine = "mk2";

struct Source {
  std::string name;
  std::string text;
  /// Empty unless the text came from a file.
  fs::path path;

  [[nodiscard]] std::string place(const YAML::Mark& mark) const { return yaml_place(name, mark); }
};

template <typename Key>
const Key* find_key(std::span<const Key> keys, std::string_view path) {
  const auto key = std::ranges::find(keys, path, &Key::path);
  return key == keys.end() ? nullptr : &*key;
}

std::vector<std::string> keys_under(const std::string& prefix) {
  std::vector<std::string> paths;
  const auto add = [&](const auto& keys) {
    for (const auto& key : keys) {
      if (key.path.starts_with(prefix)) paths.emplace_back(key.path);
    }
  };
  add(machine_keys());
  add(setup_keys());
  return paths;
}

std::string unknown_key(const std::string& path) {
  const size_t dot = path.rfind('.');
  const std::string section = dot == std::string::npos ? "" : path.substr(0, dot + 1);
  std::vector<std::string> known = keys_under(section);
  if (section.empty()) {
    for (std::string& key : known) key = key.substr(0, key.find('.'));
    known.erase(std::unique(known.begin(), known.end()), known.end());
    known.emplace_back("extends");
  }
  if (known.empty()) known = keys_under("");
  if (!closest(path, known)) {
    // The right word in the wrong section, as a slip of indentation leaves it.
    const std::string ending = "." + path.substr(section.size());
    std::vector<std::string> elsewhere = keys_under("");
    std::erase_if(elsewhere, [&](const std::string& key) { return !key.ends_with(ending); });
    if (!elsewhere.empty()) {
      return fmt::format("unknown key '{}'; did you mean '{}'?", path, fmt::join(elsewhere, "' or '"));
    }
  }
  return fmt::format("unknown key '{}'; {}", path, suggestion(path, known));
}

/// Applies one document's keys to a machine. It only descends into known sections, so aliases cannot make it loop.
class KeyWalker {
 public:
  KeyWalker(const Source& source, Machine& machine) : source_(source), machine_(machine) {}

  void walk(const YAML::Node& map, const std::string& prefix) {
    std::map<std::string, int> lines;
    for (const auto& entry : map) {
      const std::string place = source_.place(entry.first.Mark());
      if (!entry.first.IsScalar()) throw InputError("{}: a key must be a plain word", place);
      const std::string path = prefix + entry.first.Scalar();
      const MachineKey* key = find_key(machine_keys(), path);
      const SetupKey* setup_key = find_key(setup_keys(), path);
      const auto [first, fresh] =
          (key != nullptr || setup_key != nullptr ? key_lines_ : lines).emplace(path, entry.first.Mark().line + 1);
      if (!fresh) throw InputError("{}: '{}' is repeated from line {}; keep one of them", place, path, first->second);

      if (key != nullptr) {
        set(*key, entry.second, place);
      } else if (setup_key != nullptr) {
        if (entry.second.IsNull() && !setup_key->is_list) throw InputError("{}: '{}' needs a value", place, path);
        setup_key->set(machine_.setup, {entry.second, source_.name, source_.path.parent_path()});
      } else if (const auto members = keys_under(path + "."); !members.empty()) {
        if (!entry.second.IsMap() && !entry.second.IsNull()) {
          throw InputError("{}: '{}' is a section; did you mean '{}'?", place, path, members.front());
        }
        walk(entry.second, path + ".");
      } else if (path != "extends") {
        throw InputError("{}: {}", place, unknown_key(path));
      }
    }
  }

 private:
  void set(const MachineKey& key, const YAML::Node& value, const std::string& key_place) {
    if (!value.IsScalar()) {
      throw InputError("{}: '{}' needs one value, such as {}", key_place, key.path,
                       key.format(std::max(key.get(machine_), key.least)));
    }
    try {
      key.set(machine_, boost::trim_copy(value.Scalar()));
    } catch (const InputError& error) {
      throw InputError("{}: {}: {}", source_.place(value.Mark()), key.path, error.what());
    }
  }

  const Source& source_;
  Machine& machine_;
  std::map<std::string, int> key_lines_;
};

YAML::Node parse_document(const Source& source) {
  YAML::Node document = parse_yaml(source.name, source.text);
  if (document.IsMap()) return document;
  throw InputError("{}: expected keys with values, such as 'extends: mk2'", source.place(document.Mark()));
}

Source find_source(const std::string& name, const fs::path& directory) {
  std::vector<std::string> shipped;
  for (const EmbeddedFile& file : shipped_machines()) {
    if (file.name == name) return {name, std::string(file.content), {}};
    shipped.emplace_back(file.name);
  }
  const fs::path path = directory / name;
  std::error_code ignored;
  if (name.find_first_of("./") == std::string::npos && !fs::exists(path, ignored)) {
    throw InputError("no machine or file is named '{}'; {}", name, suggestion(name, shipped));
  }
  return {path.string(), read_file(path, max_file_bytes), path};
}

Machine resolve(const Source& source, std::vector<fs::path> extenders);

/// Every other machine starts from this one, so it is parsed once.
const Machine& root() {
  static const Machine machine = [] {
    const Source source = find_source(std::string(root_machine), {});
    Machine result{.name = source.name};
    KeyWalker(source, result).walk(parse_document(source), "");
    return result;
  }();
  return machine;
}

Machine resolve_base(const Source& source, const YAML::Node& extends, std::vector<fs::path> extenders) {
  const std::string place = source.place(extends.Mark());
  if (!extends.IsScalar()) throw InputError("{}: 'extends' needs one machine's name or file, such as mk2", place);
  Source base;
  try {
    base = find_source(extends.Scalar(), source.path.parent_path());
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
  extenders.push_back(source.path);
  for (const fs::path& extender : extenders) {
    std::error_code ignored;
    if (fs::equivalent(extender, base.path, ignored)) {
      throw InputError("{}: '{}' ends up extending itself; start from a shipped machine", place, base.name);
    }
  }
  if (extenders.size() > max_extends) throw InputError("{}: more than {} files extend each other", place, max_extends);
  return resolve(base, std::move(extenders));
}

Machine resolve(const Source& source, std::vector<fs::path> extenders) {
  if (source.path.empty() && source.name == root_machine) return root();
  const YAML::Node document = parse_document(source);
  const YAML::Node extends = document["extends"];
  Machine machine = extends ? resolve_base(source, extends, std::move(extenders)) : root();
  machine.name = source.name;
  KeyWalker(source, machine).walk(document, "");
  return machine;
}

void apply_setting(Machine& machine, const std::string& setting) {
  const size_t equals = setting.find('=');
  if (equals == std::string::npos) throw InputError("expected KEY=VALUE, such as chip.tiles=64");
  const std::string path = boost::trim_copy(setting.substr(0, equals));
  const std::string text = boost::trim_copy(setting.substr(equals + 1));
  if (const SetupKey* key = find_key(setup_keys(), path))
    return key->set(machine.setup, {key->is_list ? parse_yaml(path, text) : YAML::Node(text), path});
  const MachineKey* key = find_key(machine_keys(), path);
  if (key == nullptr) {
    const auto members = keys_under(path + ".");
    if (!members.empty()) throw InputError("'{}' is a section; {}", path, suggestion("", members));
    throw InputError("{}", path == "extends" ? "choose the base machine with --config" : unknown_key(path));
  }
  key->set(machine, text);
}

}  // namespace

void check_setup(const Machine& machine) {
  for (const InjectedFault& fault : machine.setup.faults) fault.check(machine);
  const auto check_tiles = [&](std::string_view key, const std::vector<TilePlace>& tiles) {
    for (const auto& [chip, tile] : tiles) {
      if (tile.value >= machine.chip.tiles || chip.value >= (machine.chips != 0 ? machine.chips : max_chips))
        throw InputError("{}: the machine '{}' has no tile {}:{}", key, machine.name, chip.value, tile.value);
    }
  };
  const RtlSetup& rtl = machine.setup.rtl;
  check_tiles("log.tiles", machine.setup.logged_tiles);
  check_tiles("rtl.tiles", rtl.listed_tiles);
  const auto check_source = [](std::string_view block, const auto& design) {
    if (!design.plugin.empty() && !design.bridge.empty())
      throw InputError("rtl.{} has both a plug-in and a bridge; keep one of them", block);
  };
  for (const ReplaceableBlock& block : replaceable_blocks) check_source(block.name, rtl.*block.setup);
  check_source("peripheral", rtl.peripheral);
  check_source("streaming_memory", rtl.streaming_memory);
  if (rtl.first_tiles > machine.chip.tiles)
    throw InputError("rtl.tiles: a chip of the machine '{}' has only {} tiles", machine.name, machine.chip.tiles);
}

Machine load_machine(const std::string& name_or_path, std::span<const std::string> settings) {
  Machine machine = resolve(find_source(name_or_path, {}), {});
  for (const std::string& setting : settings) {
    try {
      apply_setting(machine, setting);
    } catch (const InputError& error) {
      throw InputError("--set {}: {}", setting, error.what());
    }
  }
  check_setup(machine);
  return machine;
}

Machine planned_machine(const Machine& machine, std::span<const std::string> settings) {
  Machine planned = machine;
  for (const std::string& setting : settings) {
    try {
      apply_setting(planned, setting);
      const MachineKey* key = find_key(machine_keys(), boost::trim_copy(setting.substr(0, setting.find('='))));
      if (key == nullptr || !key->is_free_of_plans()) throw InputError("this key decides more than the timing");
    } catch (const InputError& error) {
      throw InputError("cannot plan for {}: {}", setting, error.what());
    }
  }
  return planned;
}

Machine parse_machine(const std::string& yaml, const std::string& name) {
  const Source source{name, yaml, {}};
  Machine machine = root();
  machine.name = name;
  KeyWalker(source, machine).walk(parse_document(source), "");
  return machine;
}

}  // namespace ipusim
