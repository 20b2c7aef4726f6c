#pragma once

#include <string_view>

#include "tools/sweep/sweep.hpp"

namespace ipusim::sweep {

/// A sweep with what is known of it: a row for each point.
struct Results {
  Sweep sweep;
  std::vector<Point> points;
  std::vector<Row> rows;

  [[nodiscard]] size_t count(Row::Status status) const;
};

std::string_view name_of(Row::Status status);

/// A column for each axis, then the status, the figures and the reason. No cell is a spreadsheet's formula.
std::string results_csv(const Results& results);

/// One self-contained HTML page, with plots against each axis that varies, and a table.
std::string results_page(const Results& results);

}  // namespace ipusim::sweep
