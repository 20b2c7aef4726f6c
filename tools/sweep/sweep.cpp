#include "tools/sweep/sweep.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "spec/machine/keys.hpp"
#include "spec/machine/reader.hpp"
#include "tools/generate/parameters.hpp"

namespace ipusim::sweep {

bool Axis::is_numeric() const {
  return std::ranges::all_of(values,
                             [](const Value& value) {
                               const size_t unit = value.text.find_first_not_of("0123456789.");
                               return unit != 0 && value.text.find_first_of(",:._-", unit) == std::string::npos;
                             }) &&
         (role == Role::machine || role == Role::parameter);
}

std::vector<std::vector<size_t>> dimensions_of(const Sweep& sweep) {
  std::vector<std::vector<size_t>> dimensions;
  std::map<size_t, size_t> of_tie;
  for (size_t axis = 0; axis < sweep.axes.size(); ++axis) {
    const size_t tie = sweep.axes[axis].tie;
    const size_t dimension = tie == 0 ? dimensions.size() : of_tie.try_emplace(tie, dimensions.size()).first->second;
    if (dimension == dimensions.size()) dimensions.emplace_back();
    dimensions[dimension].push_back(axis);
  }
  return dimensions;
}

double count_points(const Sweep& sweep) {
  double count = 1;
  for (const std::vector<size_t>& axes : dimensions_of(sweep))
    count *= static_cast<double>(sweep.axes[axes[0]].values.size());
  return count;
}

Point point_at(const Sweep& sweep, const Choices& choices) {
  Point point{.choices = choices,
              .workload = sweep.workload,
              .timing_only = sweep.timing_only,
              .unplanned_keys = sweep.unplanned_keys};
  for (size_t i = 0; i < choices.size(); ++i) {
    const Axis& axis = sweep.axes[i];
    const std::string& value = axis.values[choices[i]].resolved;
    switch (axis.role) {
      case Axis::Role::workload: point.subject = value; break;
      case Axis::Role::config: point.config = value; break;
      case Axis::Role::machine: point.settings.push_back(fmt::format("{}={}", axis.name, value)); break;
      case Axis::Role::parameter: point.parameters[axis.name] = value; break;
    }
  }
  // The scales of fp8 come from a run with values.
  const auto precision = point.parameters.find("precision");
  if (point.timing_only && point.workload == Workload::generator &&
      (precision == point.parameters.end() || precision->second != "fp8"))
    generate::leave_out_weights(point.parameters);
  for (auto [input, extents] : sweep.shapes) {
    for (std::string& extent : extents) {
      if (point.parameters.contains(extent)) extent = point.parameters[extent];
    }
    point.shapes.push_back(fmt::format("{}={}", input, fmt::join(extents, "x")));
  }
  return point;
}

std::vector<Point> list_points(const Sweep& sweep) {
  const std::vector<std::vector<size_t>> dimensions = dimensions_of(sweep);
  std::vector<Point> points;
  Choices choices(sweep.axes.size());
  const auto moves_on = [&](const std::vector<size_t>& axes) {
    for (const size_t axis : axes) choices[axis] = (choices[axis] + 1) % sweep.axes[axis].values.size();
    return choices[axes[0]] != 0;
  };
  // This counts like an odometer: a dimension that has run out of values starts again, and the one before it moves on.
  do {
    points.push_back(point_at(sweep, choices));
  } while (std::find_if(dimensions.rbegin(), dimensions.rend(), moves_on) != dimensions.rend());
  return points;
}

std::pair<std::string, std::string> split_function(const std::string& subject) {
  const size_t colon = subject.rfind(':');
  return {subject.substr(0, colon), colon == std::string::npos ? "" : subject.substr(colon + 1)};
}

std::vector<std::string> planned_settings(const Point& point) {
  if (point.unplanned_keys.empty()) return {};
  const Machine base = load_machine(point.config);
  std::vector<std::string> settings;
  for (const std::string& path : point.unplanned_keys) {
    const MachineKey& key = *std::ranges::find(machine_keys(), path, &MachineKey::path);
    settings.push_back(fmt::format("{}={}", path, key.format(key.get(base))));
  }
  return settings;
}

std::string describe(const Sweep& sweep, const Point& point) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < sweep.axes.size(); ++i) {
    const Axis& axis = sweep.axes[i];
    if (axis.values.size() > 1) {
      parts.push_back(fmt::format("{}={}", axis.name, axis.values[point.choices[i]].text));
    }
  }
  return fmt::format("{}", fmt::join(parts, ", "));
}

}  // namespace ipusim::sweep
