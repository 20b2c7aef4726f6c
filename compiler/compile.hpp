#pragma once

/// @file
/// The compiler's entry point, which turns a graph into an executable for a machine.

#include <filesystem>
#include <functional>

#include "compiler/graph/graph.hpp"
#include "spec/isa/extension.hpp"

namespace ipusim::compiler {

struct TileCode;

/// The passes that only make a program quicker or smaller. Any of them can be turned off.
struct Optimisations {
  bool outline_calls = true;
  bool simplify = true;
  bool fold_constants = true;
  bool pipeline_loops = true;
  bool overlap_transfers = true;
  bool fuse_elementwise = true;
  bool merge_exchanges = true;
  bool share_layers = true;
};

/// The options of `compile`.
struct CompileOptions {
  /// The number of host threads that compile, or zero for all cores. The result does not depend on it.
  int threads = 0;
  /// If set, it is called with the fraction of the compilation that is done.
  std::function<void(double)> progress;
  /// If set, it receives text listings: the graph after each pass, then the plan, and then the tile program.
  std::function<void(std::string_view stage, const std::string& listing)> observer;
  /// Accepts replicas that use feed queues and no collective. Otherwise that is an error, because it is usually a
  /// forgotten all-reduce.
  bool allow_independent_replicas = false;

  Optimisations optimisations;
  /// Splits a replica over this many chips, in place of the graph's own placement, or over as few as it fits on.
  std::optional<uint32_t> shard_over;
  /// The value of `shard_over` that asks for as few chips as the replica fits on.
  static constexpr uint32_t fewest_chips = 0;
  /// Splits the products, with their weights, over this many chips, which work at once and add up their results with
  /// collectives. A replica that has several chips already gets this many for each of them.
  uint32_t tensor_parallel = 1;
  /// Keeps weights in streaming memory, and loads each when it is used.
  bool remote_weights = false;
  /// How many tiles of each chip are set aside for `on_io_tiles`. With zero, `on_io_tiles` has no effect.
  uint32_t io_tiles = 0;
  /// Element-wise results in a narrow float format round up or down at random, in proportion to their distance.
  bool stochastic_rounding = false;
  /// The isa::FloatExceptions that stop a run with an error.
  uint32_t float_traps = 0;

  /// The result of `compile_codelets`, if the graph uses `apply_vertex`. Setting it turns the cache off.
  std::shared_ptr<const TileCode> code;

  /// The folder of the compilation cache. A cached executable is reused when only the values of weights differ.
  std::filesystem::path cache;
  /// If set, it is told whether the cache had the executable, and if not, why.
  std::function<void(const std::string&)> log;
};

/// Compiles the graph's programs for a machine. The same graph and machine always give the same executable. Throws
/// InputError if the graph does not fit in tile memory.
Executable compile(const Graph& graph, const Machine& machine, const CompileOptions& options = {});

/// Returns the stage names that CompileOptions::observer can receive, in order. A compilation skips the passes that its
/// options do not call for.
std::vector<std::string> stage_names();

}  // namespace ipusim::compiler
