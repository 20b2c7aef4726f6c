#include "tools/cli/arguments.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "compiler/compile.hpp"
#include "support/parse_number.hpp"
#include "tools/cli/bench_command.hpp"
#include "tools/cli/bring_up_commands.hpp"
#include "tools/cli/generate_command.hpp"
#include "tools/cli/help.hpp"
#include "tools/cli/locate_command.hpp"
#include "tools/cli/replay_command.hpp"
#include "tools/cli/report_command.hpp"
#include "tools/cli/sweep_command.hpp"
#include "tools/cli/target.hpp"

namespace ipusim::cli {
namespace {

void add_cycle_limit(Parser app, int64_t& limit) {
  app.add_count("--max-cycles", limit, 0, int64_t{1} << 60,
                fmt::format("Fail after so many cycles; 0 is no limit (default: {})", limit));
}

void add_diagnosis_options(Parser app, DiagnosisOptions& options) {
  const auto not_empty = [](const std::string& path) -> std::string { return path.empty() ? "the path is empty" : ""; };
  app.add_option("--checkpoint", options.checkpoint, "Save the run there at a sync, and go on")
      .type_name("FILE")
      .check(not_empty);
  app.add_count("--checkpoint-at", options.checkpoint_at, 0, int64_t{1} << 60,
                "Save at the first sync from this cycle (default: 0)")
      .needs("--checkpoint");
  app.add_option("--restore", options.restore, "Go on from a checkpoint of the same run")
      .type_name("FILE")
      .check(not_empty);
  app.add_flag("--check", options.check, "Fail at a race, a read of unwritten memory or an overrun in tile code");
}

void add_machine_options(Parser app, DeviceOptions& options) {
  constexpr int max_threads = 1024;
  app.add_option("--config", options.config, "A shipped machine or a YAML file (default: $IPUSIM_CONFIG, else mk2)")
      .type_name("NAME|FILE");
  app.add_list("--set", options.settings, "Change one key of the machine").type_name("KEY=VALUE");
  app.add_count("--threads", options.threads, 1, max_threads, "Host threads (default: all cores)");
}

void add_device_options(Parser app, DeviceOptions& options, bool& json) {
  add_machine_options(app, options);
  app.add_option("--device", options.socket,
                 "Use the device that `ipusim serve` runs there, a free one of a folder or of 'any', or a /dev/ipuN")
      .type_name("SOCKET")
      .excludes({"--config", "--set"})
      .check([](const std::string& path) -> std::string { return path.empty() ? "the path is empty" : ""; });
  app.add_flag("--json", json, "Print one JSON object");
}

void add_measuring_options(Parser app, ModelOptions& options) {
  constexpr int max_batches = 1'000'000;
  const auto set_precision = [&options](const std::string& format) {
    const auto& names = compiler::precision_names;
    const auto* name = std::ranges::find(names, format);
    if (name == names.end())
      throw InputError("--precision must be one of {}, not '{}'", fmt::join(names, ", "), format);
    options.precision = static_cast<compiler::Precision>(name - names.begin());
  };
  app.add_function("--precision", set_precision,
                   "Convert weights and arithmetic (f16, bf16, fp8), only weights (int8, int4), or nothing (f32)")
      .type_name("FORMAT");
  app.add_function(
         "--partials", [&options](const std::string& format) { options.half_partials = format == "f16"; },
         "The type of the partial sums of float16 and fp8 products (default: f32)")
      .one_of({"f16", "f32"});
  app.add_count("--batches", options.batches, 1, max_batches,
                "Stream so many batches through one run, and report their rate");
  app.add_count("--io-tiles", options.io_tiles, 0, std::numeric_limits<uint16_t>::max(),
                "Set so many tiles of each chip aside for transfers to and from the host");
}

void add_model_options(Parser app, ModelOptions& options, const std::string& help) {
  app.add_option("model", options.path, help).required().type_name("FILE");
  app.add_list("--input", options.inputs, "An input, as .npy or .pb").type_name("NAME=FILE");
  app.add_list("--shape", options.shapes, "An input's shape, where the model leaves it open").type_name("NAME=1x128");
  app.add_option("--data", options.data_folder, "A folder of input_N.pb, and of output_N.pb to check against")
      .type_name("DIR");
  app.add_flag("--random-inputs", options.random_inputs, "Make up the inputs that are not given");
  app.add_count("--replicas", options.replicas, 1, max_chips, "Split axis 0 of each input between so many chips");
  const auto set_pipeline = [&options](const std::string& text) {
    uint32_t chips = compiler::CompileOptions::fewest_chips;
    if (text != "auto" && (!parse_number(text, chips) || chips < 1 || chips > max_chips)) {
      throw InputError("--pipeline must be 'auto' or a whole number from 1 to {}, not '{}'", max_chips, text);
    }
    options.pipeline = chips;
  };
  app.add_function("--pipeline", set_pipeline, "Split the model over so many chips, or as few as it fits on")
      .type_name("N|auto");
  app.add_count("--tensor-parallel", options.tensor_parallel, 1, max_chips, "Split each product over so many chips");
  app.add_function(
         "--weights", [&options](const std::string& place) { options.remote_weights = place == "remote"; },
         "Keep the weights on the tiles (the default), or stream them from remote buffers")
      .one_of({"tiles", "remote"});
  add_measuring_options(app, options);
  app.add_list("--without", options.without, "Turn an optimisation off, to see what it gains").type_name("PASS");
  app.add_flag("--stochastic-rounding", options.stochastic_rounding, "Round narrow floats at random");
  app.add_flag("--float-traps", options.float_traps, "Fail at an overflow, a division by zero or an invalid operation");
  app.add_flag("--timing-only", options.timing_only, "Give the same cycles without the values; weights need not exist");
  app.add_list("--plan-for", options.planned_settings, "Compile as if a timing key had this value")
      .type_name("KEY=VALUE");
  app.add_option("--cache", options.cache, "Keep compiled programs there, and use them again")
      .from_environment("IPUSIM_CACHE")
      .type_name("DIR");
}

void add_run_options(Parser app, RunCommand& command) {
  constexpr int max_iterations = 100'000'000;
  const auto tolerance = [](const std::string& text) -> std::string {
    return std::strtod(text.c_str(), nullptr) >= 0 ? "" : "it must be 0 or more";
  };
  add_model_options(app, command.model, "MODEL.onnx or PROGRAM.ipux");
  app.add_option("--outputs", command.output_folder, "Write output_N.npy there").type_name("DIR");
  app.add_option("--profile", command.profile_folder, "Write profile.json and trace.json there").type_name("DIR");
  app.add_option("--rtol", command.relative_tolerance, "Relative tolerance of the check")
      .show_default()
      .check(tolerance);
  app.add_option("--atol", command.absolute_tolerance, "Absolute tolerance of the check")
      .show_default()
      .check(tolerance);
  app.add_count("--iterations", command.iterations, 1, max_iterations,
                "Repeat the run, and report the median wall time");
  add_cycle_limit(app, command.max_cycles);
  add_diagnosis_options(app, command.diagnosis);
  app.add_count("--seed", command.seed, 0, std::numeric_limits<uint32_t>::max(),
                "Seed the tiles' random numbers (default: 0)");
}

}  // namespace

std::string default_config() {
  const char* config = std::getenv("IPUSIM_CONFIG");
  return config != nullptr && *config != '\0' ? config : "mk2";
}

int dispatch(int argc, char** argv) {
  CommandLine command_line("ipusim", "A simulated IPU that gives real results and cycle counts.", IPUSIM_VERSION);
  Parser app = command_line.parser();
  app.allow_one_subcommand();

  DeviceOptions device;
  device.config = default_config();
  bool json = false;
  int status = 0;
  const AddCommand add = [&](const std::string& name, const std::string& help,
                             const std::function<int(const DeviceOptions&, bool)>& action) -> Parser {
    Parser subcommand = app.add_subcommand(name, help, [&, action] { status = action(device, json); });
    add_device_options(subcommand, device, json);
    return subcommand;
  };
  const auto add_command = [&](const std::string& name, const auto& command, const std::string& help) -> Parser {
    return add(name, help,
               [&command](const DeviceOptions& options, bool as_json) { return execute(command, options, as_json); });
  };

  RunCommand run;
  add_run_options(add_command("run", run, "Run a model or a compiled program"), run);

  CompileCommand compile;
  Parser compile_app = add_command("compile", compile, "Compile a model to an executable");
  add_model_options(compile_app, compile.model, "MODEL.onnx");
  compile_app.add_option("-o,--output", compile.output, "PROGRAM.ipux").required().type_name("FILE");
  compile_app.add_option("--print", compile.print, "List the program after a stage").one_of(compiler::stage_names());

  ExecCommand exec;
  Parser exec_app = add_command("exec", exec, "Run a bare RV32 program on tiles");
  exec_app.add_option("program", exec.path, "FILE.elf").required().type_name("FILE");
  exec_app.add_count("--tiles", exec.tiles, 1, std::numeric_limits<uint16_t>::max(),
                     "Run it on the first so many tiles (default: 1)");
  add_cycle_limit(exec_app, exec.max_cycles);
  add_diagnosis_options(exec_app, exec.diagnosis);

  BenchCommand bench;
  add_bench_kinds(add_command("bench", bench, "Time a microbenchmark on the model"), bench);

  ValidateCommand validate;
  Parser validate_app = add_command("validate", validate, "Compare the model with measurements of silicon");
  validate_app.add_flag("--networks", validate.networks,
                        "Compare whole networks at full size, and not microbenchmarks");
  validate_app.add_flag("--timing-only", validate.timing_only, "With --networks: the same figures, without the values");
  validate_app.add_list("--only", validate.only, "Run only the points whose ids contain this").type_name("TEXT");
  validate_app.add_list("--skip", validate.skip, "Leave out the points whose ids contain this").type_name("TEXT");
  validate_app.option("--config").note_use(validate.names_machine);
  add_report_command(app);
  add_sweep_command(app);
  add_generate_command(app);
  add_bring_up_commands(add);
  add_replay_command(add);

  std::string socket;
  Parser serve_app = app.add_subcommand("serve", "Serve a device over vfio-user until interrupted", [&] {
    DeviceProcess::become_server(Target(device).machine_with(1), device.threads, socket);
  });
  serve_app.add_option("--socket", socket, "Where to listen").required().type_name("PATH");
  add_machine_options(serve_app, device);

  add_locate_command(app);
  complete_help(app);
  command_line.run(argc, argv);
  return status;
}

}  // namespace ipusim::cli
