#include "tools/cli/validate_networks.hpp"

#include <nlohmann/json.hpp>

#include <cmath>

#include "tools/cli/power_warning.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/target.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim::cli {
namespace {

constexpr double most_mean_network_error = 0.10;
constexpr double most_network_error = 0.15;
constexpr const char* network_machine = "c600";

struct NetworkErrors {
  size_t count = 0;
  double sum = 0;
  double largest = 0;

  void add(double error) {
    ++count;
    sum += std::abs(error);
    largest = std::max(largest, std::abs(error));
  }
  [[nodiscard]] double mean() const { return sum / static_cast<double>(std::max<size_t>(count, 1)); }
};

/// A row of the JSON. If the network could not be compiled or run, it has a `failure` in place of the model's figures.
Json measured_row(const bench::NetworkPoint& point, RunMode mode, const Target& target) {
  Json row = {{"id", point.id},
              {"network", point.network},
              {"batch", point.batch},
              {"config", network_machine},
              {"io_tiles", point.io_tiles},
              {"conditions", point.conditions},
              {"source", point.source},
              {"measured", point.samples_per_second}};
  try {
    const compiler::OnnxModel network = bench::generate_network(point, mode);
    const Stopwatch compiling;
    const auto executable = bench::compile_network(network, point, target.machine(), target.threads());
    const double compile_seconds = compiling.seconds();
    const Stopwatch running;
    const auto [rates, costs] = bench::run_network(executable, target.device(1), mode);
    warn_of_power(costs, point.id);
    const double cycle = target.machine().seconds(Cycles{1});
    const double model = static_cast<double>(point.batch) / (rates.period * cycle);
    row.update({{"model", model},
                {"error", model / point.samples_per_second - 1},
                {"cycles_per_batch", rates.period},
                {"latency_seconds", rates.latency * cycle},
                {"watts", costs.watts},
                {"max_tile_bytes", executable->max_tile_bytes},
                {"wall_seconds", {{"compile", compile_seconds}, {"run", running.seconds()}}}});
    if (!point.quicker_by.empty() && model > point.samples_per_second) row["quicker_by"] = point.quicker_by;
  } catch (const InputError& error) {
    row["failure"] = error.what();
  } catch (const ApplicationError& error) {
    row["failure"] = error.what();
  }
  return row;
}

void print_network_row(const Json& row) {
  const auto number = [&](const char* name) { return row.at(name).get<double>(); };
  fmt::print("{:<16}{:>10.0f}", row.at("id").get<std::string>(), number("measured"));
  if (row.contains("failure")) {
    fmt::print("  failed: {}\n", row.at("failure").get<std::string>());
  } else {
    fmt::print("{:>10.0f}{:>+8.1f}%{:>16.0f}{:>12.0f}{}\n", number("model"), 100 * number("error"),
               number("cycles_per_batch"), std::ceil(number("max_tile_bytes") / 1024),
               row.contains("quicker_by") ? "  quicker by " + row.at("quicker_by").get<std::string>() : "");
  }
  std::fflush(stdout);
}

}  // namespace

void validate_networks(const std::vector<bench::NetworkPoint>& points, RunMode mode, const DeviceOptions& options,
                       bool json) {
  const Target target({network_machine, options.settings, options.threads});
  if (!json) {
    fmt::print("Samples a second on {}, in steady state:\n{:<16}{:>10}{:>10}{:>9}{:>16}{:>12}\n", network_machine,
               "network", "measured", "model", "error", "cycles a batch", "KiB a tile");
  }
  Json rows = Json::array();
  NetworkErrors all;
  // A row that is quicker because of a known plan says nothing against the model of the machine.
  NetworkErrors bounded;
  for (const bench::NetworkPoint& point : points) {
    const Json& row = rows.emplace_back(measured_row(point, mode, target));
    if (!json) print_network_row(row);
    if (row.contains("failure")) continue;
    all.add(row.at("error").get<double>());
    if (!row.contains("quicker_by")) bounded.add(row.at("error").get<double>());
  }
  if (json) {
    Json result = {{"points", rows}};
    if (all.count > 0) result.update({{"mean_absolute_error", all.mean()}, {"largest_absolute_error", all.largest}});
    set_json_result(result);
  } else if (all.count > 0) {
    fmt::print("\nmean absolute error {:.1f}%, largest {:.1f}%\n", 100 * all.mean(), 100 * all.largest);
    if (bounded.count > 0 && bounded.count < all.count) {
      fmt::print("without the rows that a known plan makes quicker: {:.1f}%, largest {:.1f}%\n", 100 * bounded.mean(),
                 100 * bounded.largest);
    }
  }
  if (all.count < points.size())
    throw ApplicationError("{} of the {} networks failed", points.size() - all.count, points.size());
  if (bounded.mean() > most_mean_network_error || bounded.largest > most_network_error) {
    throw ApplicationError("the networks are further from silicon than {:.0f}% on average, or {:.0f}% in one row",
                           100 * most_mean_network_error, 100 * most_network_error);
  }
}

}  // namespace ipusim::cli
