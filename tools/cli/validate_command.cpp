#include <boost/algorithm/string/split.hpp>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "support/embedded_file.hpp"
#include "support/error.hpp"
#include "tools/cli/bench_command.hpp"
#include "tools/cli/power_warning.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/validate_networks.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim {
std::span<const EmbeddedFile> silicon_measurements();
}

namespace ipusim::cli {
namespace {

// The model passes if its mean error is at most the first of these, and at most one point in ten is beyond the second.
constexpr double most_mean_error = 0.06;
constexpr double close_error = 0.15;

/// A row of tools/bench/silicon.csv, none of whose fields has a comma.
struct Point {
  std::string id, config, arguments, field;
  double measured;
  /// `use` is "parameter", "fitted" or "predicted", or "thin" for a product that is shown but counts in no figure.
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

template <typename Row>
std::vector<Row> chosen_points(const ValidateCommand& command, std::vector<Row> all) {
  const auto names = [](const std::string& text, const Row& point) { return point.id.find(text) != std::string::npos; };
  for (const auto* texts : {&command.only, &command.skip}) {
    for (const std::string& text : *texts) {
      if (std::ranges::any_of(all, [&](const Row& point) { return names(text, point); })) continue;
      throw InputError("no point has '{}' in its id; ids are such as '{}' and '{}'", text, all.front().id,
                       all.back().id);
    }
  }
  std::erase_if(all, [&](const Row& point) {
    const auto names_it = [&](const std::string& text) { return names(text, point); };
    return (!command.only.empty() && std::ranges::none_of(command.only, names_it)) ||
           std::ranges::any_of(command.skip, names_it);
  });
  if (all.empty()) throw InputError("--skip leaves no point to run");
  return all;
}

/// Points with the model's figures, and the errors over them.
struct PointTable {
  Json rows = Json::array();
  std::string text =
      fmt::format("{:<34}{:>11}{:>11}{:>9}  {:<18}{}\n", "point", "measured", "model", "error", "unit", "use");
  double error_sum = 0;
  double largest_error = 0;
  size_t close_points = 0;

  void add(const Point& point, double model) {
    const double error = model / point.measured - 1;
    error_sum += std::abs(error);
    largest_error = std::max(largest_error, std::abs(error));
    close_points += std::abs(error) <= close_error ? 1 : 0;
    rows.push_back({{"id", point.id},
                    {"measured", point.measured},
                    {"model", model},
                    {"error", error},
                    {"field", point.field},
                    {"config", point.config},
                    {"bench_arguments", point.arguments},
                    {"use", point.use},
                    {"source", point.source}});
    text += fmt::format("{:<34}{:>11.3e}{:>11.3e}{:>+8.1f}%  {:<18}{}\n", point.id, point.measured, model, 100 * error,
                        point.field, point.use);
  }

  [[nodiscard]] double mean_error() const { return rows.empty() ? 0 : error_sum / static_cast<double>(rows.size()); }

  void print_errors(std::string_view subject) const {
    if (rows.empty()) return;
    fmt::print("{} ({}): mean absolute error {:.1f}%, largest {:.1f}%, {} within {:.0f}%\n", subject, rows.size(),
               100 * mean_error(), 100 * largest_error, close_points, 100 * close_error);
  }
};

}  // namespace

int execute(const ValidateCommand& command, const DeviceOptions& options, bool json) {
  if (!options.socket.empty())
    throw InputError("each measurement is of its own machine, so validate cannot use --device");
  if (command.names_machine)
    fmt::print(stderr, "warning: --config changes nothing, since each measurement is of its own machine; use --set\n");
  if (command.networks) {
    validate_networks(chosen_points(command, bench::network_points()),
                      command.timing_only ? RunMode::timing_only : RunMode::full, options, json);
    return 0;
  }
  if (command.timing_only)
    throw InputError("the microbenchmarks check the data that they move, so --timing-only needs --networks");
  const std::vector<Point> all = chosen_points(command, points());
  Progress progress;
  PointTable counted, predicted, thin;
  for (const Point& point : all) {
    progress.show("{} of {}: {}", counted.rows.size() + thin.rows.size() + 1, all.size(), point.id);
    const bench::Measurement found =
        measure(parse_bench(point.arguments), {point.config, options.settings, options.threads});
    if (found.costs.warning) progress.clear();
    warn_of_power(found.costs, point.id);
    const double model = point.field == "seconds" ? found.seconds : found.rate;
    (point.use == "thin" ? thin : counted).add(point, model);
    if (point.use == "predicted") predicted.add(point, model);
  }
  progress.clear();
  if (json) {
    set_json_result({{"points", counted.rows},
                     {"mean_absolute_error", counted.mean_error()},
                     {"largest_absolute_error", counted.largest_error},
                     {"points_within_15_percent", counted.close_points},
                     {"predicted_mean_absolute_error", predicted.mean_error()},
                     {"thin_points", thin.rows}});
  } else {
    if (!thin.rows.empty()) fmt::print("Thin products, which count in no mean:\n{}\n", thin.text);
    if (!counted.rows.empty()) fmt::print("{}\n", counted.text);
    counted.print_errors("all points");
    predicted.print_errors("points that set no parameter");
  }
  if (counted.mean_error() > most_mean_error || 10 * counted.close_points < 9 * counted.rows.size()) {
    throw ApplicationError(
        "the model is further from silicon than {:.0f}% on average, or than {:.0f}% at over one point in ten",
        100 * most_mean_error, 100 * close_error);
  }
  return 0;
}

}  // namespace ipusim::cli
