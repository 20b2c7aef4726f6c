#pragma once

#include <string_view>

#include "tools/sweep/sweep.hpp"

namespace ipusim::sweep {

/// A sweep with what is known of it: a row for each point.
struct Results {
  Sweep sweep;
  std::vector<Point> points;
  std::vector<Row> rows;
  /// How many of the rows came from an earlier run.
  size_t kept = 0;

  [[nodiscard]] size_t count(Row::Status status) const;
};

std::string_view name_of(Row::Status status);

/// A column for each axis, then the status, the figures and the reason. No cell is a spreadsheet's formula.
std::string results_csv(const Results& results);

/// All that the page shows; docs/sweeps.md describes it.
std::string results_json(const Results& results);

/// One self-contained HTML page, with the Pareto front, plots against each axis that varies, and a table.
std::string results_page(const Results& results);

}  // namespace ipusim::sweep
