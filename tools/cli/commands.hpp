#pragma once

// The subcommands of `ipusim`; docs/command.md is the manual. Each returns the exit status, or throws an Error.

#include <optional>
#include <string>
#include <vector>

#include "compiler/onnx/precision.hpp"

namespace ipusim::cli {

/// Which machine to use.
struct DeviceOptions {
  std::string config = "mk2";
  std::vector<std::string> settings;
  int threads = 0;
  /// The socket of a running device to use. If it is given, the other members do not apply.
  std::string socket;
};

/// A model, and what is known of its inputs.
struct ModelOptions {
  std::string path;
  /// Each is NAME=FILE.
  std::vector<std::string> inputs;
  /// Each is NAME=1x128.
  std::vector<std::string> shapes;
  std::string data_folder;
  bool random_inputs = false;
  std::optional<uint32_t> replicas;
  /// Chips for each replica, or 0 for as few as it fits on.
  std::optional<uint32_t> pipeline;
  bool remote_weights = false;
  std::optional<uint32_t> tensor_parallel;
  std::optional<compiler::Precision> precision;
  /// Whether `--partials` asks for float16. It has no value if the option is not given.
  std::optional<bool> half_partials;
  std::optional<uint32_t> batches;
  std::optional<uint32_t> io_tiles;
  /// The names of the optimisations that are turned off.
  std::vector<std::string> without;
  bool stochastic_rounding = false;
  bool float_traps = false;
  std::string cache;
  /// Each is KEY=VALUE, which only the compiler sees.
  std::vector<std::string> planned_settings;
  /// Weights may be absent, and a run gives no values.
  bool timing_only = false;
};

/// What `run` and `exec` have for a bad day.
struct DiagnosisOptions {
  std::string checkpoint;
  int64_t checkpoint_at = 0;
  std::string restore;
  bool check = false;
};

struct RunCommand {
  ModelOptions model;
  std::string output_folder;
  std::string profile_folder;
  double relative_tolerance = 1e-3;
  double absolute_tolerance = 1e-5;
  int iterations = 1;
  int64_t max_cycles = 0;
  uint32_t seed = 0;
  DiagnosisOptions diagnosis;
};

struct CompileCommand {
  ModelOptions model;
  std::string output;
  /// The stage whose result to list.
  std::string print;
};

struct ExecCommand {
  std::string path;
  uint32_t tiles = 1;
  int64_t max_cycles = 10'000'000'000;
  DiagnosisOptions diagnosis;
};

int execute(const RunCommand& command, const DeviceOptions& options, bool json);
int execute(const CompileCommand& command, const DeviceOptions& options, bool json);
int execute(const ExecCommand& command, const DeviceOptions& options, bool json);

}  // namespace ipusim::cli
