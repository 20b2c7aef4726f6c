#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "tools/report/page.hpp"
#include "tools/sweep/results.hpp"

namespace ipusim::sweep {
namespace {

using report::html_text;

constexpr std::array phases = {"compute", "exchange", "sync", "host"};
constexpr std::array colours = {"#2b6fd6", "#e8890c", "#22a58b", "#d1517f", "#7a5bd0", "#8a6d3b",
                                "#3bb4e0", "#c23a3a", "#7fa62b", "#4a5568", "#e28ac9", "#123a78"};

/// A figure that is drawn. Each of its prefixes is `base` times the one before, and the first stands for `smallest`.
struct Plotted {
  const char* figure;
  const char* title;
  const char* unit;
  std::array<const char*, 5> prefixes = {"", "k", "M", "G", "T"};
  double base = 1000;
  double smallest = 1;

  [[nodiscard]] size_t prefix_for(double value) const {
    size_t prefix = 0;
    while (prefix + 1 < prefixes.size() && value >= size_of(prefix + 1)) ++prefix;
    return prefix;
  }
  [[nodiscard]] double size_of(size_t prefix) const { return smallest * std::pow(base, prefix); }
  [[nodiscard]] std::string format(double value) const {
    const size_t prefix = prefix_for(value);
    return fmt::format("{:.4g} {}{}", value / size_of(prefix), prefixes[prefix], unit);
  }
};

constexpr std::array plotted = {
    Plotted{"seconds", "Simulated time", "s", {"n", "µ", "m", "", "k"}, 1000, 1e-9},
    Plotted{"items_per_second", "Items a second", "/s"},
    Plotted{"bytes_per_second", "Bytes a second", "B/s"},
    Plotted{"flops_per_second", "Arithmetic", "FLOP/s"},
    Plotted{"max_tile_bytes", "Fullest tile", "B", {"", "Ki", "Mi", "Gi", "Ti"}, 1024},
};

/// The points that differ in one axis only, in the order of its values.
struct Series {
  std::string name;
  std::vector<const Row*> rows;
};

std::vector<Series> series_along(const Results& results, size_t axis) {
  std::map<std::vector<size_t>, Series> by_others;
  for (size_t i = 0; i < results.points.size(); ++i) {
    std::vector<size_t> others = results.points[i].choices;
    others[axis] = 0;
    Series& series = by_others[others];
    if (series.rows.empty()) series.name = describe(results.sweep, results.points[i], &results.sweep.axes[axis]);
    series.rows.push_back(&results.rows[i]);
  }
  std::vector<Series> all;
  all.reserve(by_others.size());
  for (auto& [others, series] : by_others) all.push_back(std::move(series));
  return all;
}

/// Round values that enclose the range. They start from 0, unless the range is so wide that it needs powers of ten.
std::vector<double> scale_for(const Plotted& what, double least, double most) {
  std::vector<double> ticks;
  if (least > 0 && most > 100 * least) {
    ticks.push_back(std::pow(10, std::floor(std::log10(least))));
    while (ticks.back() < most) ticks.push_back(10 * ticks.back());
    return ticks;
  }
  const double unit = what.size_of(what.prefix_for(most));
  const double rough = std::max(most / unit, 1.0) / 5;
  double step = std::pow(10, std::floor(std::log10(rough)));
  step *= rough <= step ? 1 : rough <= 2 * step ? 2 : rough <= 5 * step ? 5 : 10;
  while (ticks.size() < 2 || ticks.back() < most) ticks.push_back(static_cast<double>(ticks.size()) * step * unit);
  return ticks;
}

std::string plot(const Plotted& what, const Axis& axis, const std::vector<Series>& all) {
  constexpr double left = 92, right = 410, top = 10, bottom = 220;
  constexpr size_t most_labels = 6;
  std::vector<double> values;
  for (const Series& series : all) {
    for (const Row* row : series.rows) {
      if (row->figures.contains(what.figure)) values.push_back(row->figures.at(what.figure));
    }
  }
  if (values.empty()) return "";
  const std::vector<double> ticks = scale_for(what, std::ranges::min(values), std::ranges::max(values));
  const auto x_of = [&](size_t i) { return left + (right - left) * (i + 0.5) / axis.values.size(); };
  const auto y_of = [&](double value) {
    const double share =
        ticks[0] > 0 ? std::log(value / ticks[0]) / std::log(ticks.back() / ticks[0]) : value / ticks.back();
    return bottom - share * (bottom - top);
  };

  std::string svg = fmt::format(R"(<div><h3>{}{}</h3><svg viewBox="0 0 420 250" role="img">)", what.title,
                                ticks[0] > 0 ? " (logarithmic)" : "");
  for (const double tick : ticks) {
    svg += fmt::format(R"(<line x1="{0}" x2="{1}" y1="{2:.1f}" y2="{2:.1f}"/>)"
                       R"(<text x="{0}" y="{2:.1f}" dx="-8" dy="4" text-anchor="end">{3}</text>)",
                       left, right, y_of(tick), tick > 0 ? what.format(tick) : "0");
  }
  for (size_t i = 0; i < axis.values.size(); i += (axis.values.size() + most_labels - 1) / most_labels) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)", x_of(i), bottom + 20,
                       html_text(axis.values[i].text));
  }
  for (size_t s = 0; s < all.size(); ++s) {
    std::string path;
    bool joined = false;
    for (size_t i = 0; i < axis.values.size(); ++i) {
      const auto& known = all[s].rows[i]->figures;
      const auto value = known.find(what.figure);
      const bool after_gap = !std::exchange(joined, value != known.end());
      if (!joined) continue;
      path += fmt::format("{}{:.1f} {:.1f}", after_gap ? 'M' : 'L', x_of(i), y_of(value->second));
      svg += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3.5" fill="{}"><title>{}={} {}: {}</title></circle>)",
                         x_of(i), y_of(value->second), colours[s], html_text(axis.name), html_text(axis.values[i].text),
                         html_text(all[s].name), what.format(value->second));
    }
    svg += fmt::format(R"(<path d="{}" fill="none" stroke="{}" stroke-width="2" pointer-events="none"/>)", path,
                       colours[s]);
  }
  return svg + "</svg></div>\n";
}

std::string plots_along(const Results& results, size_t index) {
  const Axis& axis = results.sweep.axes[index];
  std::vector<Series> all = series_along(results, index);
  const std::string note = all.size() > colours.size()
                               ? fmt::format("The first {} of {} lines. The table has all.", colours.size(), all.size())
                               : "";
  all.resize(std::min(all.size(), colours.size()));
  std::string html =
      fmt::format(R"(<section><div class="heading"><h2>By {}</h2><p class="note">{}</p></div><div class="plots">)",
                  html_text(axis.name), note);
  for (const Plotted& what : plotted) html += plot(what, axis, all);
  html += R"(</div><p class="note legend">)";
  for (size_t s = 0; s < all.size() && all.size() > 1; ++s) {
    html += fmt::format(R"(<span><i style="background: {}"></i>{}</span>)", colours[s], html_text(all[s].name));
  }
  return html + "</p></section>\n";
}

double figure_of(const Row& row, const std::string& name) {
  return row.figures.contains(name) ? row.figures.at(name) : 0;
}

std::string phase_bar(const Row& row, double full) {
  std::string html = R"(<td class="chart"><div class="bar">)";
  for (const char* phase : phases) {
    const double cycles = figure_of(row, fmt::format("{}_cycles", phase));
    html += fmt::format(R"(<span class="{0}" style="width: {1:.2f}%" title="{0}: {2} cycles"></span>)", phase,
                        100 * cycles / full, cycles);
  }
  return html + "</div></td>";
}

std::string table(const Results& results, const std::vector<size_t>& varying) {
  std::vector<Plotted> shown;
  std::ranges::copy_if(plotted, std::back_inserter(shown),
                       [&](const Plotted& what) { return results.has(what.figure); });
  const bool bars = results.has("compute_cycles");
  double most = 1;
  for (const Row& row : results.rows) most = std::max(most, figure_of(row, "cycles"));

  std::string html = R"(<section><div class="heading"><h2>Points</h2><p class="note legend">)";
  for (const char* phase : phases) html += bars ? fmt::format(R"(<span><i class="{0}"></i>{0}</span>)", phase) : "";
  html += R"(</p></div><div class="table"><table><thead><tr>)";
  for (const size_t axis : varying)
    html += fmt::format(R"(<th class="text">{}</th>)", html_text(results.sweep.axes[axis].name));
  html += bars ? "<th></th><th>Cycles</th>" : "<th>Cycles</th>";
  for (const Plotted& what : shown) html += fmt::format("<th>{}</th>", what.title);
  html += "</tr></thead><tbody>\n";
  for (size_t i = 0; i < results.rows.size(); ++i) {
    const Row& row = results.rows[i];
    html += "<tr>";
    for (const size_t axis : varying) {
      html += fmt::format(R"(<td class="text">{}</td>)",
                          html_text(results.sweep.axes[axis].values[results.points[i].choices[axis]].text));
    }
    if (row.status != Row::Status::ok) {
      html += fmt::format("<td class=\"text worse\" colspan=\"{}\">{}{}{}</td></tr>\n", shown.size() + (bars ? 2 : 1),
                          name_of(row.status), row.reason.empty() ? "" : ": ", html_text(row.reason));
      continue;
    }
    if (bars) html += phase_bar(row, most);
    html += fmt::format("<td>{}</td>", fmt::group_digits(std::llround(figure_of(row, "cycles"))));
    for (const Plotted& what : shown) {
      html +=
          fmt::format("<td>{}</td>", row.figures.contains(what.figure) ? what.format(figure_of(row, what.figure)) : "");
    }
    html += "</tr>\n";
  }
  return html + "</tbody></table></div></section>\n";
}

}  // namespace

std::string results_page(const Results& results) {
  std::vector<size_t> varying;
  std::vector<std::string> fixed;
  std::string plots;
  for (size_t i = 0; i < results.sweep.axes.size(); ++i) {
    const Axis& axis = results.sweep.axes[i];
    if (axis.values.size() == 1) {
      fixed.push_back(fmt::format("{}={}", axis.name, axis.values[0].text));
    } else {
      varying.push_back(i);
      if (results.has("seconds")) plots += plots_along(results, i);
    }
  }
  const std::string header =
      fmt::format(R"(<header><div><h1>{}</h1><p class="note">{}</p></div>)"
                  R"(<p class="note">{} of {} points have results</p></header>)",
                  html_text(results.sweep.name), html_text(fmt::format("{}", fmt::join(fixed, ", "))),
                  results.count(Row::Status::ok), results.rows.size());
  return report::html_document(results.sweep.name,
                               fmt::format("{}\n<main>\n{}{}</main>\n", header, plots, table(results, varying)));
}

}  // namespace ipusim::sweep
