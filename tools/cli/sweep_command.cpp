#include "tools/cli/sweep_command.hpp"

#include <nlohmann/json.hpp>

#include "support/error.hpp"
#include "tools/cli/arguments.hpp"
#include "tools/outcome/outcome.hpp"
#include "tools/sweep/sweep_file.hpp"
#include "tools/sweep/sweep_run.hpp"

namespace ipusim::cli {
namespace {

using Status = sweep::Row::Status;

struct SweepCommand {
  std::string path;
  std::string folder;
  sweep::Overrides overrides;
  int jobs = 0;
  int threads = 0;
  bool json = false;
};

void print_progress(const sweep::Results& results, size_t point) {
  const sweep::Row& row = results.rows[point];
  const std::string label = describe(results.sweep, results.points[point]);
  fmt::print(stderr, "[{}/{}] {}{}{}\n", results.rows.size() - results.count(Status::pending), results.rows.size(),
             label, label.empty() ? "" : ": ",
             row.status == Status::ok ? fmt::format("{} cycles", row.figures.at("cycles"))
                                      : fmt::format("{}: {}", name_of(row.status), row.reason));
}

void execute(const SweepCommand& command) {
  const std::filesystem::path folder =
      command.folder.empty() ? std::filesystem::path(command.path).stem().string() + "-results" : command.folder;
  size_t ran = 0;
  const auto finished = [&](const sweep::Results& so_far, size_t point) {
    ++ran;
    print_progress(so_far, point);
  };
  const sweep::Sweep grid = read_sweep(command.path, command.overrides);
  const sweep::SweepOptions options{folder, command.jobs, command.threads, finished, Job::launched()};

  if (options.job != nullptr && options.job->rank() != 0) return help_rank_zero(grid, options);
  const sweep::Results results = run_sweep(grid, options);

  const size_t points = results.rows.size();
  const size_t ok = results.count(Status::ok);
  const std::string csv = folder / sweep::csv_name;
  const std::string page = folder / sweep::page_name;
  if (command.json) {
    set_json_result({{"points", points},
                     {"ok", ok},
                     {"failed", points - ok},
                     {"reused", points - ran},
                     {"csv", csv},
                     {"plots", page}});
  } else {
    fmt::print("{} ok, {} failed; {} kept from earlier runs\nwrote {} and {}\n", ok, points - ok, points - ran, csv,
               page);
  }
  if (const size_t crashed = results.count(Status::crashed); crashed > 0) {
    throw Error("{} of {} points crashed; run the sweep again to retry them", crashed, points);
  }
  if (ok == 0) throw ApplicationError("every point failed. The first: {}", results.rows[0].reason);
}

}  // namespace

void add_sweep_command(Parser parent) {
  const auto command = std::make_shared<SweepCommand>();
  sweep::Overrides& overrides = command->overrides;
  overrides.default_config = default_config();
  constexpr int most = 1024;
  Parser app = parent.add_subcommand("sweep", "Run a grid of machines and workloads, for a CSV file and plots",
                                     [command] { execute(*command); });
  app.add_option("sweep", command->path, "FILE.yaml").required().type_name("FILE");
  app.add_option("-o,--output", command->folder, "Where results go (default: FILE-results)").type_name("DIR");
  app.add_count("--jobs", command->jobs, 1, most, "Points at a time (default: one a core, or one a rank under mpirun)");
  app.add_count("--threads", command->threads, 1, most, "Host threads of each point (default: its share of the cores)");
  app.add_option("--model", overrides.model, "In place of the file's model").type_name("FILE");
  app.add_option("--config", overrides.config, "In place of the file's machine").type_name("NAME|FILE");
  app.add_list("--set", overrides.settings, "Fix one key of the machine").type_name("KEY=VALUE");
  app.add_flag("--timing-only", overrides.timing_only, "Run each model without its values, for the same figures");
  app.add_flag("--json", command->json, "Print one JSON object");
}

}  // namespace ipusim::cli
