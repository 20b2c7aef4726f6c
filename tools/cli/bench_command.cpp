#include "tools/cli/bench_command.hpp"

#include <nlohmann/json.hpp>

#include "runtime/profile/costs_json.hpp"
#include "support/parse_number.hpp"
#include "support/suggestion.hpp"
#include "tools/cli/power_warning.hpp"
#include "tools/cli/rtl_report.hpp"
#include "tools/cli/target.hpp"
#include "tools/outcome/outcome.hpp"

namespace ipusim::cli {
namespace {

constexpr int64_t most_bytes = int64_t{1} << 32;

void add_location(Parser app, const std::string& name, tiles::Location& location, bool with_tile) {
  const std::string form = with_tile ? "CHIP:TILE" : "CHIP";
  const auto store = [=, &location](const std::string& text) {
    const size_t colon = with_tile ? text.find(':') : std::string::npos;
    const bool has_tile = colon != std::string::npos && parse_number(text.substr(colon + 1), location.tile.value);
    if (!parse_number(text.substr(0, colon), location.chip.value) || has_tile != with_tile ||
        location.chip.value >= max_chips) {
      throw InputError("{} must be {}, with a chip below {}, not '{}'", name, form, max_chips, text);
    }
  };
  app.add_function(name, store).type_name(form).required();
}

/// An option with two words. `store` is told whether it is the second.
void add_choice(Parser app, const std::string& name, const std::string& first, const std::string& second,
                const std::function<void(bool)>& store) {
  app.add_function(
         name, [=](const std::string& word) { store(word == second); }, "The default is " + first)
      .one_of({first, second});
}

void add_dtype(Parser app, DataType& type) {
  using enum DataType;
  static const std::vector<std::pair<std::string, DataType>> choices = {
      {"f32", float32},      {"f16", float16},      {"bf16", bfloat16}, {"fp8", float8_e4m3},
      {"e4m3", float8_e4m3}, {"e5m2", float8_e5m2}, {"int8", int8},     {"int4", int4}};
  std::vector<std::string> words;
  for (const auto& [word, format] : choices) words.push_back(word);
  const auto store = [words, &type](const std::string& word) {
    type = choices.at(std::ranges::find(words, word) - words.begin()).second;
  };
  app.add_function("--dtype", store, "The default is f32. fp8 is e4m3. int8 and int4 are weights, with f16 rows")
      .one_of(words);
}

std::pair<bench::Workload, std::shared_ptr<Device>> prepare(const BenchCommand& command, const DeviceOptions& options,
                                                            bool may_divide) {
  if (command.kind == nullptr) throw InputError("a kind of bench is needed (see --help)");
  const Target target(options);
  bench::Workload workload = command.kind(target.machine(), command.request);
  const uint32_t chips = workload.executable.total_chips();
  auto device = may_divide && workload.divisible ? target.divided_device(chips) : target.device(chips);
  return {std::move(workload), std::move(device)};
}

}  // namespace

void add_bench_kinds(Parser app, BenchCommand& command) {
  bench::Request& request = command.request;
  app.allow_one_subcommand();
  // A word that is no subcommand falls to this positional argument, which suggests the nearest kind.
  const auto refuse = [app](const std::string& word) {
    // The word may be the value of a misspelt option, which is then the cause to name.
    if (app.has_unknown_words()) return;
    std::vector<std::string> kinds;
    for (const Parser& known : app.subcommands()) kinds.push_back(known.name());
    throw InputError("'{}' is not a kind of bench; {}", word, suggestion(word, kinds));
  };
  app.add_function("kind", refuse).hidden();
  const auto kind = [&](const std::string& name, bench::Kind function, const std::string& help) {
    Parser bench = app.add_subcommand(name, help, [&command, function] { command.kind = function; });
    bench.inherit_options();
    return bench;
  };
  const auto with_bytes = [&](Parser bench, const std::string& help) {
    bench.add_count("--bytes", request.bytes, 1, most_bytes, help + " (default: 4)");
    return bench;
  };
  const auto with_ends = [&](Parser bench, bool with_tiles) {
    add_location(bench, "--from", request.from, with_tiles);
    add_location(bench, "--to", request.to, with_tiles);
    return bench;
  };
  const auto with_type = [&](Parser bench) {
    add_dtype(bench, request.type);
    return bench;
  };
  const auto pattern = [&](const std::string& name, bench::Kind function, const std::string& help) {
    with_bytes(kind(name, function, help), "Of each message")
        .add_count("--tiles", request.tiles, 2, 1 << 19,
                   "The first so many, going on to the next chips (default: one chip's)");
  };

  with_ends(with_bytes(kind("transfer", bench::transfer, "One tile sends to another"), "Of each message"), true)
      .add_flag("--loaded", request.loaded, "Every tile of the chip sends at once, each as far");
  pattern("broadcast", bench::broadcast, "Tile 0 sends one message to all the others");
  pattern("gather", bench::gather, "All the others send to tile 0");
  pattern("scatter", bench::scatter, "Tile 0 sends each of the others its own message");
  pattern("all-to-all", bench::all_to_all, "Every tile sends to every other");
  pattern("permute", bench::permute, "Every tile sends to a random partner");
  with_ends(with_bytes(kind("link", bench::link, "All tiles of one chip send to another"), "In all, each way"), false)
      .add_flag("--both-ways", request.both_ways, "The other sends too");
  add_choice(with_bytes(kind("host", bench::host, "One item crosses the host's link"), "In all"), "--direction", "in",
             "out", [&](bool out) { request.to_host = out; });
  add_choice(kind("memory", bench::memory, "All tiles stream through their own memory"), "--kernel", "read", "triad",
             [&](bool triad) { request.triad = triad; });
  with_type(kind("flops", bench::flops, "The matrix units, with nothing else to do"));
  Parser matmul =
      with_type(kind("matmul", bench::matmul, "An m x k by k x n product of operands that are on the chip"));
  for (const auto& [name, extent] : {std::pair{"--m", &request.m}, {"--k", &request.k}, {"--n", &request.n}})
    matmul.add_count(name, *extent, 1, 1 << 28, "(default: 1024)");
  with_bytes(kind("all-reduce", bench::all_reduce, "Replicas sum a float32 tensor"), "Of the tensor")
      .add_count("--replicas", request.replicas, 1, max_chips, "(default: 2)");
}

BenchCommand parse_bench(const std::string& arguments) {
  BenchCommand command;
  CommandLine command_line;
  add_bench_kinds(command_line.parser(), command);
  command_line.run(arguments);
  return command;
}

bench::Measurement measure(const BenchCommand& command, const DeviceOptions& options) {
  auto [workload, device] = prepare(command, options, false);
  return bench::measure(std::move(workload), device);
}

int execute(const BenchCommand& command, const DeviceOptions& options, bool json) {
  auto prepared = prepare(command, options, true);
  const std::shared_ptr<Device>& device = prepared.second;
  const bench::Measurement found =
      RtlReport::around(*device, json, [&] { return bench::measure(std::move(prepared.first), device); });
  if (device->share().rank != 0) return 0;
  warn_of_power(found.costs);
  if (json) {
    Json result = {{"cycles", found.cycles.value}, {"seconds", found.seconds}, {found.rate_name, found.rate}};
    result.update(costs_as_json(found.costs));
    set_json_result(RtlReport(*device).added_to(result));
  } else {
    const bool flops = std::string_view(found.rate_name).starts_with("flops");
    fmt::print("{} cycles, {:.4g} us, {:.4g} {}, {:.1f} W\n", found.cycles.value, 1e6 * found.seconds,
               found.rate / (flops ? 1e12 : 1e9), flops ? "TFLOP/s" : "GB/s", found.costs.watts);
    RtlReport(*device).print();
  }
  return 0;
}

}  // namespace ipusim::cli
