#include "tools/cli/sweep_command.hpp"

#include <nlohmann/json.hpp>

#include <cmath>

#include "support/error.hpp"
#include "tools/cli/arguments.hpp"
#include "tools/outcome/outcome.hpp"
#include "tools/sweep/findings.hpp"
#include "tools/sweep/sweep_file.hpp"
#include "tools/sweep/sweep_run.hpp"

namespace ipusim::cli {
namespace {

using Status = sweep::Row::Status;

struct SweepCommand {
  std::string path;
  std::string folder;
  sweep::Overrides overrides;
  std::optional<uint32_t> points;
  int jobs = 0;
  int threads = 0;
  bool json = false;
};

void print_progress(const sweep::Results& results, size_t point) {
  const sweep::Row& row = results.rows[point];
  const std::string label = describe(results.sweep, results.points[point]);
  const auto space = static_cast<size_t>(std::min(count_points(results.sweep), double{sweep::max_points}));
  const size_t all = results.sweep.search ? std::min(results.sweep.search->points, space) : space;
  fmt::print(stderr, "[{}/{}] {}{}{}\n", results.rows.size() - results.count(Status::pending), all, label,
             label.empty() ? "" : ": ",
             row.status == Status::ok ? fmt::format("{} cycles", row.figures.at("cycles"))
                                      : fmt::format("{}: {}", name_of(row.status), row.reason));
}

/// Counts, such as cycles, keep all their digits.
std::string shown(double figure) {
  return figure == std::round(figure) ? fmt::format("{:.0f}", figure) : fmt::format("{:.5g}", figure);
}

void print_front(const sweep::Results& results) {
  constexpr size_t most_shown = 20;
  const std::vector<size_t> front = pareto_front(results);
  for (size_t place = 0; place < std::min(front.size(), most_shown); ++place) {
    if (place == 0) fmt::print("the Pareto front:\n");
    for (const std::string& objective : results.sweep.objectives)
      fmt::print("  {} {:<10}", objective, shown(results.rows[front[place]].figures.at(objective)));
    fmt::print("  {}\n", describe(results.sweep, results.points[front[place]]));
  }
  if (front.size() > most_shown) fmt::print("  and {} more\n", front.size() - most_shown);
}

void print_summary(const sweep::Results& results, const std::filesystem::path& folder, bool json) {
  const size_t ok = results.count(Status::ok), excluded = results.count(Status::excluded);
  const size_t failed = results.rows.size() - ok - excluded;
  const auto reusing = std::ranges::count(results.rows, true, &sweep::Row::reused_executable);
  const std::string csv = folder / sweep::csv_name, page = folder / sweep::page_name;
  const std::vector<std::string> warnings = warnings_of(results);
  for (const std::string& warning : warnings) fmt::print(stderr, "warning: {}\n", warning);
  if (json) {
    return set_json_result({{"points", results.rows.size()},
                            {"ok", ok},
                            {"failed", failed},
                            {"excluded", excluded},
                            {"reused", results.kept},
                            {"reused_executables", reusing},
                            {"front", pareto_front(results)},
                            {"warnings", warnings},
                            {"csv", csv},
                            {"plots", page}});
  }
  if (!results.sweep.objectives.empty()) print_front(results);
  fmt::print("{} ok, {} failed{}; {} kept from earlier runs{}\nwrote {} and {}\n", ok, failed,
             excluded > 0 ? fmt::format(", {} excluded", excluded) : "", results.kept,
             reusing > 0 ? fmt::format("; {} reused an executable", reusing) : "", csv, page);
}

void execute(const SweepCommand& command) {
  const std::filesystem::path folder =
      command.folder.empty() ? std::filesystem::path(command.path).stem().string() + "-results" : command.folder;
  sweep::Sweep grid = read_sweep(command.path, command.overrides);
  if (command.points) {
    if (!grid.search) grid.search.emplace();
    grid.search->points = *command.points;
  }
  const sweep::SweepOptions options{folder, command.jobs, command.threads, print_progress, Job::launched()};

  if (options.job != nullptr && options.job->rank() != 0) return help_rank_zero(grid, options);
  const sweep::Results results = run_sweep(grid, options);
  print_summary(results, folder, command.json);
  if (const size_t crashed = results.count(Status::crashed); crashed > 0) {
    const auto first = std::ranges::find(results.rows, Status::crashed, &sweep::Row::status);
    throw Error("{} of {} points crashed; run the sweep again to retry them. The first: {}", crashed,
                results.rows.size(), first->reason);
  }
  if (results.rows.empty()) throw ApplicationError("no point is within the limit of area");
  if (results.count(Status::ok) == 0) {
    throw ApplicationError("every point failed{}. The first: {}",
                           results.count(Status::excluded) > 0 ? " or was excluded" : "", results.rows[0].reason);
  }
}

}  // namespace

void add_sweep_command(Parser parent) {
  const auto command = std::make_shared<SweepCommand>();
  sweep::Overrides& overrides = command->overrides;
  overrides.default_config = default_config();
  constexpr int most = 1024;
  Parser app =
      parent.add_subcommand("sweep", "Run or search a grid of machines and workloads, for a CSV file and plots",
                            [command] { execute(*command); });
  app.add_option("sweep", command->path, "FILE.yaml").required().type_name("FILE");
  app.add_option("-o,--output", command->folder, "Where results go (default: FILE-results)").type_name("DIR");
  app.add_count("--jobs", command->jobs, 1, most, "Points at a time (default: one a core, or one a rank under mpirun)");
  app.add_count("--threads", command->threads, 1, most, "Host threads of each point (default: its share of the cores)");
  app.add_option("--model", overrides.model, "In place of the file's model").type_name("FILE");
  app.add_option("--config", overrides.config, "In place of the file's machine").type_name("NAME|FILE");
  app.add_list("--set", overrides.settings, "Fix one key of the machine").type_name("KEY=VALUE");
  app.add_count("--points", command->points, 1, sweep::max_points,
                "Search so many points, in place of the file's number");
  app.add_flag("--timing-only", overrides.timing_only, "Run each model without its values, for the same figures");
  app.add_flag("--json", command->json, "Print one JSON object");
}

}  // namespace ipusim::cli
