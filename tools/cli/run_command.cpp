#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "runtime/profile/costs_json.hpp"
#include "runtime/profile/profiler.hpp"
#include "runtime/profile/trace_collector.hpp"
#include "runtime/ranks/link_relay.hpp"
#include "runtime/run_summary.hpp"
#include "runtime/tensor/comparison.hpp"
#include "runtime/tensor/npy_file.hpp"
#include "support/packing.hpp"
#include "support/parse_number.hpp"
#include "tools/bench/random_inputs.hpp"
#include "tools/cli/checkpoint_request.hpp"
#include "tools/cli/model_source.hpp"
#include "tools/cli/power_warning.hpp"
#include "tools/cli/progress.hpp"
#include "tools/cli/rtl_report.hpp"
#include "tools/cli/signals.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim::cli {
namespace {

struct Outcome {
  RunMode mode;
  ModelSession::Result result;
  double compile_seconds = 0;
  double load_seconds = 0;
  double run_seconds = 0;
  /// By output.
  std::map<size_t, Comparison> checks;
  /// Of the last iteration.
  std::optional<Profiler> profiler;
  /// Between ranks, in one iteration.
  std::optional<LinkRelay::Traffic> traffic;
};

/// On rank 0, what all ranks have sent since `before`.
LinkRelay::Traffic traffic_since(const LinkRelay& relay, const LinkRelay::Traffic& before, int iterations) {
  std::string ours;
  pack(ours, relay.traffic().bytes - before.bytes);
  int64_t bytes = 0;
  for (const std::string& part : relay.job().gather(ours)) {
    std::string_view rest = part;
    bytes += unpack<int64_t>(rest);
  }
  return {(relay.traffic().exchanges - before.exchanges) / iterations, bytes / iterations};
}

void write_profile(const Profile& profile, const RunCommand& command) {
  save_profile(profile, std::filesystem::path(command.model.path).filename(), command.profile_folder);
}

/// Removes the files of this kind that an earlier model with more outputs has left.
void write_outputs(const std::vector<HostTensor>& outputs, const std::filesystem::path& folder) {
  const auto name_for = [](size_t index) { return fmt::format("output_{}.npy", index); };
  for (size_t i = 0; i < outputs.size(); ++i) save_npy(outputs[i], folder / name_for(i));
  std::error_code error;
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder, error)) {
    const std::string stem = path.stem();
    size_t index = 0;
    if (!parse_number(stem.substr(stem.find('_') + 1), index) || path.filename() != name_for(index)) continue;
    if (index >= outputs.size() && !std::filesystem::remove(path, error) && error)
      throw InputError("cannot remove {}, an output of an earlier run: {}", path.string(), error.message());
  }
  if (error) throw InputError("cannot read the folder {}: {}", folder.string(), error.message());
}

void run_iterations(ModelSession& session, const NamedTensors& inputs, const RunCommand& command,
                    CheckpointRequest& checkpoints, Outcome& outcome) {
  // Ranks cannot bring their traces together once one of them has stopped.
  const bool saves_part = !command.profile_folder.empty() && session.engine().device().job() == nullptr;
  std::optional<GracefulStop> interruption;
  if (saves_part) interruption.emplace();
  Progress progress;
  std::vector<double> seconds;
  for (int iteration = 1; iteration <= command.iterations; ++iteration) {
    const auto show = [&](const RunCounters& counters) {
      progress.show("running {} of {}: {} cycles", iteration, command.iterations, counters.total().value);
    };
    const Stopwatch stopwatch;
    RunOptions options{.limit = Cycles{command.max_cycles}, .progress = show};
    if (iteration == 1) options.checkpoints = checkpoints.options();
    std::optional<TraceCollector> traces;
    if (!command.profile_folder.empty()) {
      Profiler& profiler = outcome.profiler.emplace(session.engine().executable(), session.engine().device().machine());
      traces.emplace(profiler, session.engine().device()).attach(options);
    }
    if (interruption) options.stop = interruption->token();
    try {
      outcome.result = session.run(inputs, options);
    } catch (const Error&) {
      if (!interruption) throw;
      write_profile(outcome.profiler->finish_early(), command);
      interruption->throw_if_signalled();
      throw;
    }
    if (interruption && interruption->token().stop_requested()) {
      write_profile(outcome.profiler->finish(outcome.result.counters), command);
      interruption->throw_if_signalled();
    }
    if (traces) traces->finish();
    seconds.push_back(stopwatch.seconds());
    show(outcome.result.counters);
  }
  std::sort(seconds.begin(), seconds.end());
  outcome.run_seconds = (seconds[(seconds.size() - 1) / 2] + seconds[seconds.size() / 2]) / 2;
}

/// Gives a single batch the rate of the whole run if `--batches` asks for one, and warns of a rate that is not steady.
void settle_rates(ModelSession::Result& result, const RunCommand& command, uint32_t batches) {
  if (command.model.batches && !result.rates) {
    const auto cycles = static_cast<double>(result.counters.total().value);
    result.rates = {.period = cycles / batches, .latency = cycles / batches};
  }
  if (result.rates && !result.rates->steady)
    fmt::print(stderr, "warning: --batches {} is too few to reach the steady state, so the rate is not final\n",
               batches);
}

/// An overflow in float16 is silent, and the few values that are printed seldom show it.
void warn_of_overflow(const std::vector<HostTensor>& results, const std::vector<StreamInfo>& outputs) {
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_float(results[i].type().type) || results[i].is_absent()) continue;
    const std::vector<double> values = results[i].reals();
    const auto count = std::ranges::count_if(values, [](double value) { return !std::isfinite(value); });
    if (count == 0) continue;
    fmt::print(stderr,
               "warning: {} of the {} elements of output '{}' are infinite or NaN; if a value overflowed its format, "
               "--float-traps finds the node\n",
               count, values.size(), outputs[i].name);
    return;
  }
}

/// Those of one batch in steady state if the run streamed batches, and otherwise those of the run.
Costs sustained_costs(const ModelSession::Result& result, const Executable& executable, const Machine& machine) {
  if (!result.rates) return costs_of(machine, result.counters);
  return steady_costs_of(machine, result.counters, model_batches(executable), result.rates->period);
}

Json as_json(const Outcome& outcome, const Executable& executable, const Machine& machine) {
  const RunCounters& counters = outcome.result.counters;
  Json outputs = Json::array();
  for (const StreamInfo& output : model_outputs(executable)) {
    outputs.push_back({{"name", output.name}, {"type", name_of(output.type.type)}, {"shape", output.type.shape}});
  }
  for (const auto& [index, check] : outcome.checks) {
    outputs[index].update({{"matches", check.mismatch.empty()}, {"largest_error", check.largest_error}});
  }
  Json result = {{"cycles",
                  {{"total", counters.total().value},
                   {"compute", counters.compute.value},
                   {"exchange", counters.exchange.value},
                   {"sync", counters.sync.value},
                   {"host", counters.host.value}}},
                 {"simulated_seconds", machine.seconds(counters.total())},
                 {"instructions", counters.instructions},
                 {"syncs", counters.syncs},
                 {"exchange_bytes", counters.exchange_bytes},
                 {"tiles_used", executable.tiles_used * executable.replicas},
                 {"max_tile_bytes", executable.max_tile_bytes},
                 {"chips", executable.total_chips()},
                 {"wall_seconds",
                  {{"compile", outcome.compile_seconds}, {"load", outcome.load_seconds}, {"run", outcome.run_seconds}}},
                 {"outputs", outputs},
                 {"activity", activity_as_json(counters.activity)}};
  result.update(costs_as_json(costs_of(machine, counters)));
  if (const std::optional<BatchRates>& rates = outcome.result.rates) {
    const double cycle = machine.seconds(Cycles{1});
    result.update({{"batches", model_batches(executable)},
                   {"batches_per_second", 1 / (rates->period * cycle)},
                   {"latency_seconds", rates->latency * cycle},
                   {"steady_state", rates->steady},
                   {"per_batch", costs_as_json(sustained_costs(outcome.result, executable, machine))}});
    result["per_batch"].erase("area_mm2");
  }
  if (outcome.mode == RunMode::timing_only) result["timing_only"] = true;
  if (outcome.traffic)
    result["between_ranks"] = {{"exchanges", outcome.traffic->exchanges}, {"bytes", outcome.traffic->bytes}};
  return result;
}

void print_text(const Outcome& outcome, const Executable& executable, const Machine& machine) {
  constexpr int64_t shown = 6;
  const std::vector<StreamInfo> outputs = model_outputs(executable);
  for (size_t i = 0; i < outputs.size(); ++i) {
    const HostTensor& value = outcome.result.outputs[i];
    fmt::print("{} ({}):", outputs[i].name, to_string(value.type()));
    if (outcome.mode == RunMode::timing_only) {
      fmt::print(" not computed, as the run is timing-only\n");
      continue;
    }
    for (int64_t k = 0; k < std::min(shown, value.type().elements()); ++k) {
      fmt::print(" {:.{}g}", value.real(k), is_float(value.type().type) ? 5 : 10);
    }
    fmt::print("{}\n", value.type().elements() > shown ? " ..." : "");
    if (const auto check = outcome.checks.find(i); check != outcome.checks.end()) {
      fmt::print("  {} output_{}.pb, with a largest error of {:.3g}\n",
                 check->second.mismatch.empty() ? "matches" : "DIFFERS from", i, check->second.largest_error);
    }
  }
  fmt::print("{}tiles           {}{}, at most {} KiB on one\n", summarize(outcome.result.counters, machine),
             executable.tiles_used * executable.replicas,
             executable.total_chips() > 1 ? fmt::format(" of {} chips", executable.total_chips()) : "",
             ceil_div(executable.max_tile_bytes, 1024));
  const Costs costs = sustained_costs(outcome.result, executable, machine);
  fmt::print("area            {:.1f} mm2 a chip\n", costs.area.total());
  if (const std::optional<BatchRates>& rates = outcome.result.rates) {
    const double cycle = machine.seconds(Cycles{1});
    fmt::print("batches         {}, at {:.1f} a second, with a latency of {:.1f} us\n", model_batches(executable),
               1 / (rates->period * cycle), 1e6 * rates->latency * cycle);
    fmt::print("each batch      {}, at {:.1f} W{}\n", format_joules(costs.energy.total()), costs.watts,
               executable.total_chips() > 1 ? " for all the chips" : "");
  }
  fmt::print("wall time       compile {:.2f} s, load {:.2f} s, run {:.3f} s\n", outcome.compile_seconds,
             outcome.load_seconds, outcome.run_seconds);
}

}  // namespace

int execute(const RunCommand& command, const DeviceOptions& options, bool json) {
  const Target target(options);
  Outcome outcome{command.model.timing_only ? RunMode::timing_only : RunMode::full};
  if (command.model.timing_only && !command.output_folder.empty())
    throw InputError("a timing-only run has no outputs to write; leave out --outputs");
  if (command.model.timing_only && command.diagnosis.check)
    throw InputError("a timing-only run leaves out most accesses, so it cannot be checked; leave out --check");
  if (!command.diagnosis.restore.empty() && !command.profile_folder.empty())
    throw InputError("a checkpoint has no trace, so a restored run has no profile; leave out --profile");
  Stopwatch stopwatch;
  const ModelSource source(command.model);
  const auto executable = source.executable(target);
  outcome.compile_seconds = stopwatch.seconds();

  // Whatever is wrong with the request shows before a device starts.
  executable->check_runs_on(target.machine_with(executable->total_chips()));
  NamedTensors inputs = source.inputs();
  if (command.model.random_inputs) bench::add_random_inputs(*executable, inputs);
  narrow_inputs(*executable, inputs, outcome.mode, "; give it with --input or --data, or use --random-inputs");
  auto expected = source.expected_outputs();
  if (command.model.timing_only && !std::exchange(expected, {}).empty())
    fmt::print(stderr, "warning: a timing-only run has no outputs, so those in {} are not checked\n",
               command.model.data_folder);
  const std::vector<StreamInfo> outputs = model_outputs(*executable);
  if (!expected.empty() && expected.rbegin()->first >= outputs.size()) {
    throw InputError("{} has output_{}.pb, but the model gives {} outputs", command.model.data_folder,
                     expected.rbegin()->first, outputs.size());
  }
  for (const std::string& wanted : {command.output_folder, command.profile_folder}) {
    if (!wanted.empty()) make_folder(wanted);
  }

  stopwatch = {};
  const auto device = target.divided_device(executable->total_chips());
  if (command.diagnosis.check) device->set_checking(true);
  CheckpointRequest checkpoints(command.diagnosis);
  ModelSession session(executable, device, outcome.mode);
  session.engine().set_random_seed(command.seed);
  RtlReport::around(*device, json, [&] {
    if (command.diagnosis.restore.empty()) session.engine().load();
    outcome.load_seconds = stopwatch.seconds();
    const LinkRelay* relay = device->relay();
    const LinkRelay::Traffic before = relay != nullptr ? relay->traffic() : LinkRelay::Traffic{};
    run_iterations(session, inputs, command, checkpoints, outcome);
    if (relay != nullptr) outcome.traffic = traffic_since(*relay, before, command.iterations);
  });
  if (device->share().rank != 0) return 0;

  settle_rates(outcome.result, command, model_batches(*executable));
  const Costs sustained = sustained_costs(outcome.result, *executable, target.machine());
  warn_of_power(sustained.warning ? sustained : costs_of(target.machine(), outcome.result.counters));
  if (outcome.profiler) write_profile(outcome.profiler->finish(outcome.result.counters), command);
  const std::vector<HostTensor>& results = outcome.result.outputs;
  if (command.model.precision.value_or(compiler::Precision::as_stored) != compiler::Precision::as_stored ||
      command.model.half_partials.value_or(false))
    warn_of_overflow(results, outputs);
  if (!command.output_folder.empty()) write_outputs(results, command.output_folder);
  for (const auto& [index, wanted] : expected) {
    outcome.checks[index] = compare(results[index], wanted, {command.relative_tolerance, command.absolute_tolerance});
  }
  if (json) {
    set_json_result(RtlReport(*device).added_to(as_json(outcome, *executable, target.machine())));
  } else {
    print_text(outcome, *executable, target.machine());
    RtlReport(*device).print();
  }
  for (const auto& [index, check] : outcome.checks) {
    if (!check.mismatch.empty())
      throw ApplicationError("output '{}' is wrong: {}", outputs[index].name, check.mismatch);
  }
  checkpoints.require_saved(outcome.result.counters.total());
  return 0;
}

}  // namespace ipusim::cli
