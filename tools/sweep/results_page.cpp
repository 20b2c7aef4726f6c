#include <nlohmann/json.hpp>

#include <cmath>

#include "tools/report/page.hpp"
#include "tools/sweep/results.hpp"

namespace ipusim::sweep {
namespace {

using nlohmann::json;

json axis_as_json(const Axis& axis) {
  json values = json::array();
  for (const auto& value : axis.values) values.push_back(value.text);
  return {{"name", axis.name}, {"values", values}};
}

json point_as_json(const Point& point, const Row& row) {
  json figures = json::object();
  for (const auto& [name, value] : row.figures) {
    // JSON has no infinity, and a plot has no place for one.
    if (std::isfinite(value)) figures[name] = value;
  }
  return {{"choices", point.choices}, {"status", name_of(row.status)}, {"reason", row.reason}, {"figures", figures}};
}

}  // namespace

std::string results_page(const Results& results) {
  json data = {{"name", results.sweep.name}, {"axes", json::array()}, {"points", json::array()}};
  for (const Axis& axis : results.sweep.axes) data["axes"].push_back(axis_as_json(axis));
  for (size_t i = 0; i < results.points.size(); ++i)
    data["points"].push_back(point_as_json(results.points[i], results.rows[i]));
  // A name or a reason may hold bytes that are not UTF-8, which become U+FFFD.
  return report::sweep_page(results.sweep.name, data.dump(-1, ' ', false, json::error_handler_t::replace));
}

}  // namespace ipusim::sweep
