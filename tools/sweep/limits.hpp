#pragma once

#include <fmt/format.h>

#include "spec/costs/area.hpp"
#include "spec/machine/reader.hpp"
#include "tools/sweep/sweep.hpp"

namespace ipusim::sweep {

/// The row of a point whose chip is too large. Such a point need not be run.
inline std::optional<Row> excluded_by_area(const Sweep& sweep, const Point& point) {
  if (!sweep.area_limit) return std::nullopt;
  const double area = area_of(load_machine(point.config, point.settings)).total();
  if (area <= *sweep.area_limit) return std::nullopt;
  return Row{Row::Status::excluded,
             fmt::format("a chip has {:.1f} mm2, and the limit is {} mm2", area, *sweep.area_limit),
             {{"area_mm2", area}}};
}

/// The row, which is excluded if a chip drew too much. It keeps its figures.
inline Row within_power(const Sweep& sweep, Row row) {
  const auto watts = row.figures.find("chip_watts");
  if (!sweep.power_limit || watts == row.figures.end() || watts->second <= *sweep.power_limit) return row;
  row.status = Row::Status::excluded;
  row.reason = fmt::format("a chip draws {:.1f} W, and the limit is {} W", watts->second, *sweep.power_limit);
  return row;
}

}  // namespace ipusim::sweep
