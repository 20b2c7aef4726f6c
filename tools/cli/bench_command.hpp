#pragma once

#include "tools/bench/bench.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/parser.hpp"

namespace ipusim::cli {

struct BenchCommand {
  bench::Kind kind = nullptr;
  bench::Request request;
};

struct ValidateCommand {
  /// A point is run if its id contains one of `only`, or there are none, and contains none of `skip`.
  std::vector<std::string> only, skip;
  /// The points are whole networks, and not microbenchmarks.
  bool networks = false;
  bool timing_only = false;
  /// The command line has --config, which no point uses.
  bool names_machine = false;
};

/// Adds a subcommand for each kind of bench. The options that a kind does not know go to `app`.
void add_bench_kinds(Parser app, BenchCommand& command);
/// Parses a kind and its options, written as they would follow `ipusim bench`.
BenchCommand parse_bench(const std::string& arguments);
bench::Measurement measure(const BenchCommand& command, const DeviceOptions& options);

int execute(const BenchCommand& command, const DeviceOptions& options, bool json);
int execute(const ValidateCommand& command, const DeviceOptions& options, bool json);

}  // namespace ipusim::cli
