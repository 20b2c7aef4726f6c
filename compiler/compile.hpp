#pragma once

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

struct CompileOptions {
  /// Zero means all cores. The result does not depend on it.
  int threads = 0;
  /// Told the fraction that is done.
  std::function<void(double)> progress;
  /// Given the graph after each pass, then the plan, and then the tile program, as text.
  std::function<void(std::string_view stage, const std::string& listing)> observer;
  /// Lets replicas that use feed queues do without any collective.
  bool allow_independent_replicas = false;

  Optimisations optimisations;
  /// Splits a replica over this many chips, in place of the graph's own placement, or over as few as it fits on.
  std::optional<uint32_t> shard_over;
  static constexpr uint32_t fewest_chips = 0;
  /// Splits the products, with their weights, over this many chips, which work at once and add up their results with
  /// collectives. A replica that has several chips already gets this many for each of them.
  uint32_t tensor_parallel = 1;
  /// Keeps weights in streaming memory, and loads each when it is used.
  bool remote_weights = false;
  /// How many tiles of each chip are set aside for `on_io_tiles`. With none, that changes nothing.
  uint32_t io_tiles = 0;
  /// Element-wise results in a narrow float format round up or down at random, in proportion to their distance.
  bool stochastic_rounding = false;
  /// The isa::FloatExceptions that stop a run with an error.
  uint32_t float_traps = 0;

  /// Firmware with the vertices that `apply_vertex` uses. With it, there is no cache.
  std::shared_ptr<const TileCode> code;

  /// A folder of earlier results, which serve again when only the values of weights differ.
  std::filesystem::path cache;
  /// Told whether the cache had the executable, and if not, why.
  std::function<void(const std::string&)> log;
};

/// The same graph and machine always give the same executable. Throws InputError if it does not fit in tile memory.
Executable compile(const Graph& graph, const Machine& machine, const CompileOptions& options = {});

/// The names that an observer is given, in order. Passes that the options do not call for are left out of a run.
std::vector<std::string> stage_names();

}  // namespace ipusim::compiler
