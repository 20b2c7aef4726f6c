#include "tools/sweep/results.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include <algorithm>

#include "tools/sweep/figures.hpp"

namespace ipusim::sweep {
namespace {

std::string text_cell(std::string text) {
  // Spreadsheets run what starts like a formula, quoted or not, unless an apostrophe comes first.
  const size_t start = text.find_first_not_of(" \t\r\n");
  if (start != std::string::npos && text.find_first_of("=+-@") == start) text.insert(0, "'");
  if (text.find_first_of(",;\"\t\r\n") == std::string::npos) return text;
  return '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"';
}

}  // namespace

size_t Results::count(Row::Status status) const { return std::ranges::count(rows, status, &Row::status); }

std::string_view name_of(Row::Status status) {
  constexpr std::array names = {"pending", "ok", "failed", "crashed"};
  return names.at(static_cast<size_t>(status));
}

std::string results_csv(const Results& results) {
  const std::vector<Axis>& axes = results.sweep.axes;
  // The columns depend on the kind of workload alone, so a script finds them whichever points have failed.
  std::vector<std::string> columns;
  for (const Figure& figure : figures) {
    const bool of_bench = figure.in_bench != nullptr;
    const bool of_model = figure.in_run != nullptr || !of_bench;
    if (results.sweep.workload == Workload::bench ? of_bench : of_model) columns.emplace_back(figure.name);
  }
  std::string csv;
  for (const Axis& axis : axes) csv += text_cell(axis.name) + ",";
  csv += fmt::format("status,{},reason\n", fmt::join(columns, ","));
  for (size_t i = 0; i < results.rows.size(); ++i) {
    const Row& row = results.rows[i];
    for (size_t a = 0; a < axes.size(); ++a) csv += text_cell(axes[a].values[results.points[i].choices[a]].text) + ",";
    csv += name_of(row.status);
    for (const std::string& column : columns) {
      csv += row.figures.contains(column) ? fmt::format(",{}", row.figures.at(column)) : ",";
    }
    csv += fmt::format(",{}\n", text_cell(row.reason));
  }
  return csv;
}

}  // namespace ipusim::sweep
