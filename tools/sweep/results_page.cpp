#include <nlohmann/json.hpp>

#include <cmath>

#include "tools/report/page.hpp"
#include "tools/sweep/figures.hpp"
#include "tools/sweep/findings.hpp"

namespace ipusim::sweep {
namespace {

using nlohmann::json;

json axis_as_json(const Axis& axis) {
  json values = json::array();
  for (const auto& value : axis.values) values.push_back(value.text);
  return {{"name", axis.name}, {"values", values}, {"numeric", axis.is_numeric()}, {"tie", axis.tie}};
}

json point_as_json(const Point& point, const Row& row) {
  json figures = json::object();
  for (const auto& [name, value] : row.figures) {
    // JSON has no infinity, and a plot has no place for one.
    if (std::isfinite(value)) figures[name] = value;
  }
  return {{"choices", point.choices},
          {"status", name_of(row.status)},
          {"reason", row.reason},
          {"warning", row.warning},
          {"figures", figures}};
}

}  // namespace

std::string results_json(const Results& results) {
  const Sweep& sweep = results.sweep;
  json data = {{"name", sweep.name},
               {"axes", json::array()},
               {"points", json::array()},
               {"space", count_points(sweep)},
               {"searched", sweep.search.has_value()},
               {"objectives", objectives_of(results)},
               {"front", pareto_front(results)},
               {"warnings", warnings_of(results)},
               {"limits", json::object()}};
  if (sweep.area_limit) data["limits"]["area_mm2"] = *sweep.area_limit;
  if (sweep.power_limit) data["limits"]["chip_watts"] = *sweep.power_limit;
  for (const Figure& figure : figures) {
    if (figure.place_for(sweep.workload) != nullptr)
      data["figures"].push_back({{"name", figure.name}, {"maximised", figure.is_maximised}});
  }
  for (const Axis& axis : results.sweep.axes) data["axes"].push_back(axis_as_json(axis));
  for (size_t i = 0; i < results.points.size(); ++i)
    data["points"].push_back(point_as_json(results.points[i], results.rows[i]));
  // A name or a reason may hold bytes that are not UTF-8, which become U+FFFD.
  return data.dump(-1, ' ', false, json::error_handler_t::replace);
}

std::string results_page(const Results& results) {
  return report::sweep_page(results.sweep.name, results_json(results));
}

}  // namespace ipusim::sweep
