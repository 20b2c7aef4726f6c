#include "tools/sweep/sweep.hpp"

#include <fmt/format.h>

#include "tools/generate/parameters.hpp"

namespace ipusim::sweep {
namespace {

Point point_at(const Sweep& sweep, const std::vector<size_t>& choices) {
  Point point{.choices = choices, .workload = sweep.workload, .timing_only = sweep.timing_only};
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

}  // namespace

std::vector<Point> list_points(const Sweep& sweep) {
  std::vector<Point> points;
  std::vector<size_t> choices(sweep.axes.size());
  for (size_t axis = choices.size(); axis > 0;) {
    points.push_back(point_at(sweep, choices));
    // This counts like an odometer: an axis that has run out of values starts again, and the one before it moves on.
    for (axis = choices.size(); axis > 0 && ++choices[axis - 1] == sweep.axes[axis - 1].values.size(); --axis) {
      choices[axis - 1] = 0;
    }
  }
  return points;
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
