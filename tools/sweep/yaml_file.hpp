#pragma once

#include <yaml-cpp/yaml.h>

#include <filesystem>
#include <string>
#include <vector>

#include "support/error.hpp"

namespace ipusim::sweep {

/// One YAML document, read strictly. Everything throws InputError with the file, line and column.
class YamlFile {
 public:
  struct Entry {
    std::string name;
    YAML::Node key;
    YAML::Node value;
  };

  explicit YamlFile(const std::filesystem::path& path);

  [[nodiscard]] std::vector<Entry> entries() const { return entries({"a sweep", root_, root_}); }
  /// Those of a section, which may be empty. No key may be repeated.
  [[nodiscard]] std::vector<Entry> entries(const Entry& section) const;
  /// One value, or a list of them. Each is text on one line.
  [[nodiscard]] std::vector<YAML::Node> values(const Entry& entry) const;

  template <typename... Args>
  [[noreturn]] void fail(const YAML::Node& node, fmt::format_string<Args...> format, Args&&... args) const {
    throw InputError("{}: {}", place(node.Mark()), fmt::format(format, std::forward<Args>(args)...));
  }

  /// Gives the node's place to any InputError of the action.
  void at(const YAML::Node& node, const auto& action) const {
    try {
      action();
    } catch (const InputError& error) {
      fail(node, "{}", error.what());
    }
  }

 private:
  [[nodiscard]] std::string place(const YAML::Mark& mark) const;

  std::string name_;
  YAML::Node root_;
};

}  // namespace ipusim::sweep
