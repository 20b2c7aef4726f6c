#include "tools/sweep/results.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tools/report/csv.hpp"
#include "tools/sweep/figures.hpp"
#include "tools/sweep/findings.hpp"

namespace ipusim::sweep {

using report::text_cell;

size_t Results::count(Row::Status status) const { return std::ranges::count(rows, status, &Row::status); }

std::string_view name_of(Row::Status status) {
  constexpr std::array names = {"pending", "ok", "failed", "crashed", "excluded"};
  return names.at(static_cast<size_t>(status));
}

std::string results_csv(const Results& results) {
  const std::vector<Axis>& axes = results.sweep.axes;
  // The columns depend on the kind of workload alone, so a script finds them whichever points have failed.
  std::vector<std::string> columns;
  for (const Figure& figure : figures) {
    if (figure.place_for(results.sweep.workload) != nullptr) columns.emplace_back(figure.name);
  }
  const std::vector<size_t> front = pareto_front(results);
  std::string csv;
  for (const Axis& axis : axes) csv += text_cell(axis.name) + ",";
  csv += fmt::format("status,{},front,warning,reason\n", fmt::join(columns, ","));
  for (size_t i = 0; i < results.rows.size(); ++i) {
    const Row& row = results.rows[i];
    for (size_t a = 0; a < axes.size(); ++a) csv += text_cell(axes[a].values[results.points[i].choices[a]].text) + ",";
    csv += name_of(row.status);
    for (const std::string& column : columns) {
      csv += row.figures.contains(column) ? fmt::format(",{}", row.figures.at(column)) : ",";
    }
    csv += fmt::format(",{},{},{}\n", std::ranges::count(front, i), text_cell(row.warning), text_cell(row.reason));
  }
  return csv;
}

}  // namespace ipusim::sweep
