#pragma once

#include "tools/bench/bench.hpp"
#include "tools/cli/commands.hpp"

namespace CLI {
class App;
}

namespace ipusim::cli {

struct BenchCommand {
  bench::Kind kind = nullptr;
  bench::Request request;
};

struct ValidateCommand {};

/// A subcommand for each kind. Options that it does not know go to `app`.
void add_bench_kinds(CLI::App& app, BenchCommand& command);
/// For a kind and its options, as they would follow `ipusim bench`.
BenchCommand parse_bench(const std::string& arguments);
bench::Measurement measure(const BenchCommand& command, const DeviceOptions& options);

int execute(const BenchCommand& command, const DeviceOptions& options, bool json);
int execute(const ValidateCommand& command, const DeviceOptions& options, bool json);

}  // namespace ipusim::cli
