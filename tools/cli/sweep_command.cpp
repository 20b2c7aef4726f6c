#include "tools/cli/sweep_command.hpp"

#include <CLI/CLI.hpp>

#include "support/error.hpp"
#include "support/files.hpp"
#include "tools/cli/arguments.hpp"
#include "tools/cli/count_option.hpp"
#include "tools/cli/outcome.hpp"
#include "tools/generate/transformer.hpp"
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

struct GenerateCommand {
  std::string kind;
  std::string output;
  std::map<std::string, std::string> parameters;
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

void execute(const GenerateCommand& command) {
  const sweep::Transformer model(command.parameters);
  const std::string content = model.onnx();
  write_file(command.output, std::array{std::as_bytes(std::span(content))});
  if (command.json) {
    set_json_result({{"model", command.output}, {"weights", model.weight_count()}});
  } else {
    fmt::print("wrote {}, with {} weights\n", command.output, model.weight_count());
  }
}

void add_sweep(CLI::App& parent) {
  const auto command = std::make_shared<SweepCommand>();
  sweep::Overrides& overrides = command->overrides;
  overrides.default_config = default_config();
  constexpr int most = 1024;
  CLI::App& app = *parent.add_subcommand("sweep", "Run a grid of machines and workloads, for a CSV file and plots");
  app.add_option("sweep", command->path, "FILE.yaml")->required()->type_name("FILE");
  app.add_option("-o,--output", command->folder, "Where results go (default: FILE-results)")->type_name("DIR");
  add_count(app, "--jobs", command->jobs, 1, most,
            "Points at a time (default: one a core, or one a rank under mpirun)");
  add_count(app, "--threads", command->threads, 1, most,
            "Host threads of each point (default: its share of the cores)");
  app.add_option("--model", overrides.model, "In place of the file's model")->type_name("FILE");
  app.add_option("--config", overrides.config, "In place of the file's machine")->type_name("NAME|FILE");
  app.add_option("--set", overrides.settings, "Fix one key of the machine (repeatable)")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  app.add_flag("--json", command->json, "Print one JSON object");
  app.callback([command] { execute(*command); });
}

void add_generate(CLI::App& parent) {
  const auto command = std::make_shared<GenerateCommand>();
  CLI::App& app = *parent.add_subcommand("generate", "Write an ONNX model with seeded weights");
  app.add_option("kind", command->kind, "The kind of model")->required()->check(CLI::IsMember({"transformer"}));
  app.add_option("-o,--output", command->output, "MODEL.onnx")->required()->type_name("FILE");
  for (const sweep::Parameter& parameter : sweep::transformer_parameters) {
    const std::string name(parameter.name);
    app.add_option("--" + name, command->parameters[name] = parameter.fallback, "")
        ->type_name(parameter.most > 0 ? "N" : fmt::format("{}", fmt::join(parameter.words, "|")))
        ->capture_default_str();
  }
  app.add_flag("--json", command->json, "Print one JSON object");
  app.callback([command] { execute(*command); });
}

}  // namespace

void add_sweep_commands(CLI::App& app) {
  add_sweep(app);
  add_generate(app);
}

}  // namespace ipusim::cli
