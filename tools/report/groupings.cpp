#include "tools/report/groupings.hpp"

#include <boost/algorithm/string/erase.hpp>

#include <algorithm>

namespace ipusim::report {
namespace {

constexpr std::string_view digits = "0123456789";

/// If the front end has not said, it is the op's name up to the last '/'. The names of merged ops end in parentheses.
std::string module_of(const ProfileFile::Op& op) {
  if (op.module) return *op.module;
  const size_t last = op.name.rfind('/', op.name.find('('));
  return last == std::string::npos ? "" : boost::erase_first_copy(op.name.substr(0, last), "gradient of ");
}

/// Where the number of a module's layer starts and ends. It is the first part of the path that is a number, as in
/// "gpt2.h.3.mlp", or else the end of the first part that ends in one, as in "layer3/mlp".
std::optional<std::pair<size_t, size_t>> layer_number(std::string_view path) {
  std::optional<std::pair<size_t, size_t>> suffix;
  path = path.substr(0, path.find('('));
  for (size_t begin = 0, end = 0; begin < path.size(); begin = end + 1) {
    end = std::min(path.find_first_of("./", begin), path.size());
    const size_t letters = path.substr(begin, end - begin).find_last_not_of(digits) + 1;
    if (begin + letters == end) continue;
    if (letters == 0) return std::pair(begin, end);
    if (!suffix) suffix = {begin + letters, end};
  }
  return suffix;
}

std::string group_of_module(std::string path, Grouping grouping) {
  if (path.empty()) return "(top level)";
  const auto number = layer_number(path);
  if (!number || grouping == Grouping::module) return path;
  if (grouping == Grouping::layer) return path.substr(0, number->second);
  return path.replace(number->first, number->second - number->first, "*");
}

}  // namespace

std::vector<std::string> groups_of_ops(const ProfileFile& profile, Grouping grouping) {
  // In a model without any scopes, each op is a layer.
  const bool has_modules = std::ranges::any_of(profile.ops, [](const auto& op) { return !module_of(op).empty(); });
  std::vector<std::string> groups;
  for (const ProfileFile::Op& op : profile.ops) {
    if (grouping == Grouping::operator_name) {
      groups.push_back(op.operator_name.empty() ? "(no operator)" : op.operator_name);
    } else if (grouping <= Grouping::role && has_modules) {
      groups.push_back(group_of_module(module_of(op), grouping));
    } else {
      groups.push_back(op.name);
    }
  }
  return groups;
}

}  // namespace ipusim::report
