#include <boost/algorithm/string/split.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "support/embedded_file.hpp"
#include "support/error.hpp"
#include "tools/cli/bench_command.hpp"
#include "tools/cli/progress.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim {
std::span<const EmbeddedFile> silicon_measurements();
}

namespace ipusim::cli {
namespace {

constexpr double most_mean_error = 0.05;
constexpr double most_error = 0.15;

/// A row of tools/bench/silicon.csv, none of whose fields has a comma.
struct Point {
  std::string id, config, arguments, field;
  double measured;
  std::string use, source;
};

std::vector<Point> points() {
  std::vector<std::string> lines;
  boost::split(lines, silicon_measurements().front().content, [](char letter) { return letter == '\n'; });
  std::vector<Point> all;
  for (size_t line = 1; line < lines.size() && !lines[line].empty(); ++line) {
    std::vector<std::string> fields;
    boost::split(fields, lines[line], [](char letter) { return letter == ','; });
    all.push_back(
        {fields.at(0), fields.at(1), fields.at(2), fields.at(3), std::stod(fields.at(4)), fields.at(5), fields.at(6)});
  }
  return all;
}

}  // namespace

int execute(const ValidateCommand& /*command*/, const DeviceOptions& options, bool json) {
  if (!options.socket.empty())
    throw InputError("each measurement is of its own machine, so validate cannot use --device");
  const std::vector<Point> all = points();
  Progress progress;
  Json rows = Json::array();
  std::string table =
      fmt::format("{:<32}{:>11}{:>11}{:>8}  {:<18}{}\n", "point", "measured", "model", "error", "unit", "use");
  double mean = 0;
  double largest = 0;
  for (const Point& point : all) {
    progress.show("{} of {}: {}", rows.size() + 1, all.size(), point.id);
    const bench::Measurement found =
        measure(parse_bench(point.arguments), {point.config, options.settings, options.threads});
    const double model = point.field == "seconds" ? found.seconds : found.rate;
    const double error = model / point.measured - 1;
    mean += std::abs(error) / static_cast<double>(all.size());
    largest = std::max(largest, std::abs(error));
    rows.push_back({{"id", point.id},
                    {"measured", point.measured},
                    {"model", model},
                    {"error", error},
                    {"field", point.field},
                    {"config", point.config},
                    {"bench_arguments", point.arguments},
                    {"use", point.use},
                    {"source", point.source}});
    table += fmt::format("{:<32}{:>11.3e}{:>11.3e}{:>+7.1f}%  {:<18}{}\n", point.id, point.measured, model, 100 * error,
                         point.field, point.use);
  }
  progress.clear();
  if (json) {
    set_json_result({{"points", rows}, {"mean_absolute_error", mean}, {"largest_absolute_error", largest}});
  } else {
    fmt::print(
        "{}\nmean absolute error {:.1f}%, largest {:.1f}%\nThe mk1 points are from arXiv 1912.03413, read through "
        "third-party notes.\n",
        table, 100 * mean, 100 * largest);
  }
  if (mean > most_mean_error || largest > most_error) {
    throw ApplicationError("the model is further from silicon than {:.0f}% on average, or {:.0f}% at one point",
                           100 * most_mean_error, 100 * most_error);
  }
  return 0;
}

}  // namespace ipusim::cli
