#include "tools/sweep/study_keys.hpp"

#include <boost/algorithm/string/predicate.hpp>

#include <algorithm>

#include "spec/machine/keys.hpp"
#include "support/suggestion.hpp"
#include "tools/generate/parameters.hpp"
#include "tools/sweep/figures.hpp"

namespace ipusim::sweep {
namespace {

/// The one value of a section's key, which must be among the `known`.
YAML::Node only_value(const YamlFile& file, const YamlFile::Entry& entry, const std::vector<std::string>& known) {
  if (std::ranges::count(known, entry.name) == 0)
    file.fail(entry.key, "unknown key '{}'; {}", entry.name, suggestion(entry.name, known));
  if (!entry.value.IsScalar()) file.fail(entry.key, "'{}' needs one value", entry.name);
  return file.values(entry).front();
}

Axis& axis_named(const YamlFile& file, const YAML::Node& name, Sweep& sweep) {
  std::vector<std::string> names;
  for (Axis& axis : sweep.axes) {
    if (axis.name == name.Scalar()) return axis;
    names.push_back(axis.name);
  }
  file.fail(name, "the sweep does not set '{}'; {}", name.Scalar(), suggestion(name.Scalar(), names));
}

void tie_axes(const YamlFile& file, const YamlFile::Entry& group, size_t number, Sweep& sweep) {
  const std::vector<YAML::Node> names = file.values(group);
  if (names.size() < 2) file.fail(group.value, "a tie needs two keys or more, such as [chip.tiles, tile.memory]");
  const Axis* first = nullptr;
  for (const YAML::Node& name : names) {
    Axis& axis = axis_named(file, name, sweep);
    if (axis.tie != 0) file.fail(name, "'{}' is tied twice; list all the keys that go with it in one tie", axis.name);
    // The command line may have fixed it.
    if (axis.values.size() == 1) continue;
    if (first == nullptr) first = &axis;
    if (axis.values.size() != first->values.size()) {
      file.fail(name, "'{}' has {} values and '{}' has {}, and tied keys need as many each", axis.name,
                axis.values.size(), first->name, first->values.size());
    }
    axis.tie = number;
  }
}

}  // namespace

void read_limits(const YamlFile& file, const YamlFile::Entry& section, Sweep& sweep) {
  constexpr int64_t square_millimetre = 1'000'000'000'000, watt = 1'000'000;
  for (const YamlFile::Entry& entry : file.entries(section)) {
    const YAML::Node value = only_value(file, entry, {"area", "power"});
    const bool is_area = entry.name == "area";
    file.at(value, [&] {
      const int64_t limit = is_area ? parse_quantity(value.Scalar(), Dimension::area, 823 * square_millimetre)
                                    : parse_quantity(value.Scalar(), Dimension::power, 300 * watt);
      if (limit <= 0) throw InputError("a limit must be above 0");
      (is_area ? sweep.area_limit : sweep.power_limit) =
          static_cast<double>(limit) / static_cast<double>(is_area ? square_millimetre : watt);
    });
  }
}

void read_search(const YamlFile& file, const YamlFile::Entry& section, Sweep& sweep) {
  if (!section.value.IsMap()) file.fail(section.key, "'search' must hold keys, such as {{points: 60}}");
  Search search;
  for (const YamlFile::Entry& entry : file.entries(section)) {
    const YAML::Node value = only_value(file, entry, {"points", "seed", "at_once"});
    const bool is_seed = entry.name == "seed";
    const generate::Parameter allowed{entry.name, is_seed ? 0 : 1, is_seed ? UINT32_MAX : int64_t{max_points}};
    file.at(value, [&] { allowed.check(value.Scalar()); });
    const auto number = static_cast<uint32_t>(std::stoull(value.Scalar()));
    if (is_seed) search.seed = number;
    if (entry.name == "points") search.points = number;
    if (entry.name == "at_once") search.at_once = number;
  }
  if (search.points == 0) file.fail(section.key, "a search needs a number of 'points'");
  sweep.search = search;
}

void read_objectives(const YamlFile& file, const YamlFile::Entry& entry, Sweep& sweep) {
  constexpr size_t most = 4;
  std::vector<std::string> known;
  for (const Figure& figure : figures) {
    if (figure.place_for(sweep.workload) != nullptr) known.emplace_back(figure.name);
  }
  for (const YAML::Node& value : file.values(entry)) {
    const std::string& name = value.Scalar();
    if (std::ranges::count(known, name) == 0)
      file.fail(value, "'{}' is not a figure of this sweep; {}", name, suggestion(name, known));
    if (std::ranges::count(sweep.objectives, name) > 0) file.fail(value, "'{}' is listed twice", name);
    if (sweep.objectives.size() == most) file.fail(value, "a sweep may have {} objectives", most);
    sweep.objectives.push_back(name);
  }
}

void read_ties(const YamlFile& file, const YamlFile::Entry& entry, Sweep& sweep) {
  const bool has_several = entry.value.IsSequence() && entry.value.size() > 0 && entry.value[0].IsSequence();
  if (!has_several) return tie_axes(file, entry, 1, sweep);
  size_t number = 0;
  for (const YAML::Node& group : entry.value) tie_axes(file, {entry.name, entry.key, group}, ++number, sweep);
}

void read_reuse(const YamlFile& file, const YamlFile::Entry& entry, const std::set<std::string>& swept, Sweep& sweep) {
  if (sweep.workload == Workload::bench) file.fail(entry.key, "a bench has no executable to reuse");
  const auto is_timing = [](const Axis& axis) {
    const auto key = std::ranges::find(machine_keys(), axis.name, &MachineKey::path);
    return axis.role == Axis::Role::machine && key != machine_keys().end() && key->is_free_of_plans();
  };
  if (entry.value.IsScalar() && boost::iequals(entry.value.Scalar(), "false")) return;
  if (entry.value.IsScalar() && boost::iequals(entry.value.Scalar(), "true")) {
    for (const Axis& axis : sweep.axes) {
      if (swept.contains(axis.name) && is_timing(axis)) sweep.unplanned_keys.push_back(axis.name);
    }
    return;
  }
  for (const YAML::Node& name : file.values(entry)) {
    if (!is_timing(axis_named(file, name, sweep)))
      file.fail(name, "'{}' decides more than the timing, so each of its values needs its own executable",
                name.Scalar());
    sweep.unplanned_keys.push_back(name.Scalar());
  }
}

}  // namespace ipusim::sweep
