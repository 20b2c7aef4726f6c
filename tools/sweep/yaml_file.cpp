#include "tools/sweep/yaml_file.hpp"

#include <algorithm>
#include <map>

#include "support/files.hpp"
#include "support/yaml_document.hpp"

namespace ipusim::sweep {
namespace {

constexpr size_t max_file_bytes = 1 << 20;
constexpr size_t max_keys = 100;
constexpr size_t max_value_bytes = 1000;

bool is_plain(const YAML::Node& node) {
  return node.IsScalar() && !node.Scalar().empty() && node.Scalar().size() <= max_value_bytes &&
         std::ranges::none_of(node.Scalar(), [](unsigned char c) { return c < ' '; });
}

}  // namespace

YamlFile::YamlFile(const std::filesystem::path& path)
    : name_(path), root_(parse_yaml(path, read_file(path, max_file_bytes))) {}

std::vector<YamlFile::Entry> YamlFile::entries(const Entry& section) const {
  if (!section.value.IsMap() && !section.value.IsNull())
    fail(section.key, "{} must hold keys with values", section.name);
  if (section.value.size() > max_keys) fail(section.key, "{} has more than {} keys", section.name, max_keys);
  std::vector<Entry> found;
  std::map<std::string, int> lines;
  for (const auto& pair : section.value) {
    if (!is_plain(pair.first)) fail(pair.first, "a key must be a plain word");
    const auto [first, fresh] = lines.emplace(pair.first.Scalar(), pair.first.Mark().line + 1);
    if (!fresh)
      fail(pair.first, "'{}' is repeated from line {}; list all its values there", first->first, first->second);
    found.push_back({pair.first.Scalar(), pair.first, pair.second});
  }
  return found;
}

std::vector<YAML::Node> YamlFile::values(const Entry& entry) const {
  std::vector<YAML::Node> found;
  if (entry.value.IsScalar()) found.push_back(entry.value);
  if (entry.value.IsSequence()) {
    for (const YAML::Node& item : entry.value) found.push_back(item);
  }
  if (found.empty()) fail(entry.key, "'{}' needs a value, or a list of them such as [1, 2]", entry.name);
  for (const YAML::Node& value : found) {
    if (!is_plain(value)) fail(value, "a value of '{}' must be one line of 1 to {} bytes", entry.name, max_value_bytes);
  }
  return found;
}

std::string YamlFile::place(const YAML::Mark& mark) const { return yaml_place(name_, mark); }

}  // namespace ipusim::sweep
