#include "tools/sweep/yaml_file.hpp"

#include <algorithm>
#include <map>

#include "spec/files.hpp"
#include "spec/machine/yaml_documents.hpp"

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

YamlFile::YamlFile(const std::filesystem::path& path) : name_(path) {
  std::string text = read_file(path, max_file_bytes);
  // A lone CR ends a line in YAML, but not in yaml-cpp.
  if (text.find('\n') == std::string::npos) std::ranges::replace(text, '\r', '\n');
  try {
    if (const auto mark = second_document(text)) {
      throw InputError("{}: a second YAML document starts here; a file describes one sweep", place(*mark));
    }
    root_ = YAML::Load(text);
  } catch (const YAML::Exception& error) {
    throw InputError("{}: not valid YAML: {}{}", place(error.mark),
                     error.msg == YAML::ErrorMsg::BAD_FILE ? "nested too deeply" : error.msg,
                     text.find('\t') == std::string::npos ? "" : "; the file has tabs, so use spaces there");
  }
}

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

std::string YamlFile::place(const YAML::Mark& mark) const {
  return mark.is_null() ? name_ : fmt::format("{}:{}:{}", name_, mark.line + 1, mark.column + 1);
}

}  // namespace ipusim::sweep
